import importlib.util

import numpy as np
import pytest
from PIL import Image, ImageDraw, ImageFont

from rigatino.context import RequestContext
from rigatino.errors import InvalidInputError
from rigatino.imaging.image import DecodedImage
from rigatino.masks import text
from rigatino.masks.transforms import dilate_mask
from tests.helpers.images import create_photo
from tests.helpers.processes import skip_unless

PHOTO = create_photo(240, 360, "chelsea")


def detect_text(pixels):
    skip_unless(importlib.util.find_spec("rapidocr"), "the `text` extra is not installed")
    return text.detect_text(DecodedImage.from_array(pixels), 0.5, RequestContext())


@pytest.mark.parametrize(
    "style",
    [{"fill": (255, 230, 0)}, {"fill": "white", "stroke_width": 2, "stroke_fill": "black"}],
    ids=["date stamp", "outlined caption"],
)
def test_mask_follows_the_glyphs(style):
    image = Image.fromarray(PHOTO)
    ImageDraw.Draw(image).text((40, 180), "2003 / 07 / 14", font=ImageFont.load_default(40), **style)
    glyphs = np.abs(np.asarray(image, int) - PHOTO).max(2) > 10
    mask = detect_text(np.array(image))
    assert mask[glyphs].mean() > 0.99
    assert dilate_mask(glyphs, 4)[mask].mean() > 0.85


def test_photograph_without_text_gives_an_empty_mask():
    assert not detect_text(PHOTO).any()


def test_missing_extra_is_named(monkeypatch):
    text._load_session.cache_clear()
    monkeypatch.setattr(importlib.util, "find_spec", lambda name: None)
    with pytest.raises(InvalidInputError, match="`text` extra"):
        text.detect_text(DecodedImage.from_array(PHOTO), 0.5, RequestContext())
