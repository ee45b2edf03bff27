import gc
import sys
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import rigatino
from rigatino.imaging.decoder import decode_image
from rigatino.imaging.discovery import FilePairIndex
from rigatino.imaging.sources import open_source, serialize_source
from tests.helpers.images import create_photo, encode_image

PHOTO = create_photo()


@pytest.mark.parametrize("source_type", ["path", "bytes", "array", "pillow"])
def test_a_source_decodes_twice_to_independent_images(tmp_path, source_type):
    path = tmp_path / "café.png"
    path.write_bytes(encode_image(PHOTO))
    source = {"path": path, "bytes": path.read_bytes(), "array": PHOTO.copy(), "pillow": Image.open(path)}[source_type]
    opened = open_source(source)
    opened.decode().pixels[:] = 0
    assert np.array_equal(opened.decode().pixels, PHOTO)
    assert np.array_equal(decode_image(serialize_source(source)).pixels, PHOTO)


@pytest.mark.parametrize("format", ["PNG", "JPEG", "WEBP", "TIFF"])
def test_a_file_is_not_retained_after_its_image_is_released(format):
    content = encode_image(PHOTO, format)
    reference_count = sys.getrefcount(content)
    decode_image(content)
    gc.collect()
    assert sys.getrefcount(content) == reference_count


def test_arrays_are_subject_to_max_pixels():
    with pytest.raises(rigatino.TooLargeError, match="128×96"):
        open_source(PHOTO, max_pixels=100)


@pytest.mark.parametrize("name", ["a.png", "A_mask.PNG", "a.jpg.png", "a-mask.tif"])
def test_a_mask_is_paired_by_name(name):
    index = FilePairIndex(Path("masks"), [Path("masks", name), Path("masks/b.png")])
    assert index.find_match(Path("a.jpg")) == Path("masks", name)


def test_an_ambiguous_pair_is_rejected():
    index = FilePairIndex(Path("masks"), [Path("masks/a.png"), Path("masks/a_mask.png")])
    with pytest.raises(rigatino.InvalidInputError, match=r"a\.png and a_mask\.png"):
        index.find_match(Path("a.jpg"))
