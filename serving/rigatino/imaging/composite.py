"""False-color composites of multispectral images."""

from collections.abc import Sequence

import numpy as np

from rigatino.errors import InvalidInputError
from rigatino.imaging.image import DecodedImage

_RGB_WAVELENGTHS = (620, 545, 465)
_WHITE_PERCENTILE = 99.5
_SAMPLE_SIDE = 256


def select_display_bands(image: DecodedImage) -> tuple[int, ...]:
    """Return the bands nearest to red, green and blue, or three evenly spaced ones if those are not distinct."""
    band_count = image.pixels.shape[2]
    if band_count < 3:
        return (0,)
    wavelengths = np.array([band.wavelength or np.inf for band in image.bands] or [np.inf])
    nearest = tuple(int(np.abs(wavelengths - wavelength).argmin()) for wavelength in _RGB_WAVELENGTHS)
    if len(set(nearest)) == 3:
        return nearest
    if band_count == 3 or image.encoding.tiff_storage.photometric == 2:
        return 0, 1, 2
    return band_count * 5 // 6, band_count // 2, band_count // 6


def create_composite(image: DecodedImage, display_bands: Sequence[int] | None = None) -> DecodedImage:
    """Return an 8-bit gray or RGB image of one or three bands, scaled by one gain so that bright pixels are white."""
    indices = list(display_bands or select_display_bands(image))
    if len(indices) not in (1, 3):
        raise InvalidInputError(f"display_bands has {len(indices)} entries. Name one band, or three.")
    check_band_indices(indices, image, "display_bands")
    step = max(1, max(image.shape) // _SAMPLE_SIDE)
    sample = image.pixels[::step, ::step, indices]
    sample = sample[np.isfinite(sample)]
    black, white = np.percentile(sample, (100 - _WHITE_PERCENTILE, _WHITE_PERCENTILE)) if sample.size else (0, 1)
    black = min(black, 0)
    gain = 255 / (white - black) if white > black else 1
    composite = np.empty((*image.shape, len(indices)), np.uint8)
    for top in range(0, image.height, _SAMPLE_SIDE):
        rows = slice(top, top + _SAMPLE_SIDE)
        levels = (image.pixels[rows, :, indices] - np.float32(black)) * np.float32(gain)
        composite[rows] = np.nan_to_num(levels.clip(0, 255)).round()
    return DecodedImage.from_array(composite)


def check_band_indices(indices: Sequence[int], image: DecodedImage, field_name: str) -> None:
    band_count = image.pixels.shape[2]
    for index in indices:
        if not 0 <= index < band_count:
            raise InvalidInputError(f"{field_name} has {index}, but the image's bands are 0 to {band_count - 1}.")
