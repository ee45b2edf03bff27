"""Renders the restoration record: a self-contained HTML file that documents what was done to an image."""

import base64
import hashlib
from datetime import UTC, datetime
from typing import NamedTuple

import cv2
import numpy as np

from rigatino.geometry import UINT16_MAX, Mask, UncertaintyMap
from rigatino.imaging.image import DecodedImage, to_vips
from rigatino.rendering.maps import HEATMAP_MAX, render_heatmap
from rigatino.rendering.preview import encode_for_browser, get_rgb_profile
from rigatino.schemas.options import Options
from rigatino.schemas.result import Result

MAX_SIDE = 1600


class InputSnapshot(NamedTuple):
    """What the report shows of the inputs, whose pixels inference overwrites."""

    file_hashes: dict[str, str]
    image_url: str
    mask_url: str


def capture_inputs(files: dict[str, bytes], image: DecodedImage, mask: Mask) -> InputSnapshot:
    thumbnail = image.to_srgb(MAX_SIDE)
    size = (thumbnail.shape[1], thumbnail.shape[0])
    mask_thumbnail = cv2.resize(mask.view(np.uint8) * np.uint8(255), size, interpolation=cv2.INTER_AREA)
    return InputSnapshot(
        _hash_files(files), _encode_data_url(thumbnail, get_rgb_profile(image)), _encode_data_url(mask_thumbnail)
    )


def render_report(
    inputs: InputSnapshot, image: DecodedImage, uncertainty: UncertaintyMap, options: Options, result: Result
) -> bytes:
    """`image` is the inpainted image."""
    from jinja2 import Environment, PackageLoader

    thumbnail = image.to_srgb(MAX_SIDE)
    legend_values = np.linspace(1, HEATMAP_MAX * UINT16_MAX, 256).astype(np.uint16)[None]
    environment = Environment(loader=PackageLoader("rigatino", "rendering"), autoescape=True)
    html = environment.get_template("report.html").render(
        result=result,
        generated_pixel_count=np.count_nonzero(uncertainty),
        created_at=datetime.now(UTC),
        options=options.model_dump(mode="json", exclude={"report", "maps"}, exclude_none=True),
        hashes=inputs.file_hashes | _hash_files({"result": result.image, "uncertainty map": result.uncertainty}),
        views={
            "Before": inputs.image_url,
            "After": _encode_data_url(thumbnail, get_rgb_profile(image)),
            "Mask": inputs.mask_url,
            "Uncertainty": _encode_data_url(render_heatmap(thumbnail, uncertainty)),
        },
        legend=_encode_data_url(render_heatmap(np.full((1, 256, 3), 128, np.uint8), legend_values)),
        heatmap_max=HEATMAP_MAX,
    )
    return html.encode()


def _hash_files(files: dict[str, bytes]) -> dict[str, str]:
    return {name: hashlib.sha256(content).hexdigest() for name, content in files.items()}


def _encode_data_url(pixels: np.ndarray, icc_profile: bytes | None = None) -> str:
    media_type, content = encode_for_browser(to_vips(pixels), icc_profile)
    return f"data:{media_type};base64,{base64.b64encode(content).decode()}"
