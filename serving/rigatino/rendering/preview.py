"""Renders images and masks in formats that every browser displays."""

import json
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from rigatino.geometry import Mask
from rigatino.imaging.composite import create_composite, select_display_bands
from rigatino.imaging.image import DecodedImage, import_pyvips, to_vips
from rigatino.schemas.options import PreviewOptions
from rigatino.schemas.result import EncodedFile

if TYPE_CHECKING:
    import pyvips

_MAX_BAND_NAME_LENGTH = 32  # proxies limit the size of response headers


class Preview(NamedTuple):
    """`width` and `height` are those of the full-size image."""

    media_type: str
    content: bytes
    width: int
    height: int
    headers: dict[str, str]


def render_image_preview(image: DecodedImage, options: PreviewOptions) -> Preview:
    headers = {}
    if image.layout.is_multispectral:
        display_bands = options.display_bands or select_display_bands(image)
        bands = [
            {"name": name and name[:_MAX_BAND_NAME_LENGTH], "wavelength": wavelength}
            for name, wavelength in image.bands
        ]
        headers["Rigatino-Bands"] = json.dumps(bands, separators=(",", ":"))
        headers["Rigatino-Display-Bands"] = ",".join(map(str, display_bands))
        image = create_composite(image, display_bands)
    preview = _limit_size(to_vips(image.pixels, image.layout.color_space), options.max_side)
    if not image.layout.has_alpha:
        preview = preview[: image.layout.color_count]
    file = encode_for_browser(preview.colourspace("srgb"), get_rgb_profile(image), options.lossless)
    return Preview(*file, image.width, image.height, headers)


def render_mask_preview(mask: Mask, max_side: int) -> Preview:
    """Masked pixels are opaque white, and the rest are transparent."""
    alpha = _limit_size(to_vips(mask.view(np.uint8)) > 0, max_side)
    return Preview(*encode_for_browser(alpha.new_from_image(255).bandjoin(alpha)), mask.shape[1], mask.shape[0], {})


def get_rgb_profile(image: DecodedImage) -> bytes | None:
    """Returns the ICC profile if it still applies after conversion to RGB."""
    return image.metadata.icc_profile if image.layout.color_space == "rgb" else None


def encode_for_browser(image: pyvips.Image, icc_profile: bytes | None = None, lossless: bool = False) -> EncodedFile:
    """Encodes as JPEG, or as PNG if `lossless` is set or the image has an alpha channel."""
    if icc_profile:
        image = image.copy()
        image.set_type(import_pyvips().GValue.blob_type, "icc-profile-data", icc_profile)
    if lossless or image.hasalpha():
        return EncodedFile("image/png", image.pngsave_buffer(compression=1, filter="up", keep="icc"))
    return EncodedFile("image/jpeg", image.jpegsave_buffer(Q=93, keep="icc"))


def _limit_size(image: pyvips.Image, max_side: int) -> pyvips.Image:
    return image.thumbnail_image(max_side, height=max_side) if max(image.width, image.height) > max_side else image
