"""The eight EXIF orientations."""

import numpy as np

from rigatino.imaging.image import DecodedImage, to_array, to_vips

# Orientation -> (clockwise quarter turns, horizontal flip after the rotation) that make the image upright.
_TRANSFORMS = {2: (0, True), 3: (2, False), 4: (2, True), 5: (1, True), 6: (1, False), 7: (3, True), 8: (3, False)}


def is_transposed(orientation: int) -> bool:
    return orientation >= 5


def apply_orientation(image: DecodedImage, orientation: object) -> None:
    """Make `image` upright, in place. An invalid `orientation` is ignored."""
    if not isinstance(orientation, int) or orientation not in _TRANSFORMS:
        return
    turn_count, is_flipped = _TRANSFORMS[orientation]
    rotated = to_vips(image.pixels.view(np.uint8)).rot(f"d{90 * turn_count}")
    image.pixels = to_array(rotated.fliphor() if is_flipped else rotated).view(image.pixels.dtype)
    image.encoding.orientation = orientation
    if is_transposed(orientation) and image.metadata.dpi:
        image.metadata.dpi = image.metadata.dpi[::-1]


def undo_orientation(array: np.ndarray, orientation: int) -> np.ndarray:
    """Return a view of an upright (H, W, ...) array in the stored orientation."""
    turn_count, is_flipped = _TRANSFORMS.get(orientation, (0, False))
    return np.rot90(array[:, ::-1] if is_flipped else array, turn_count)
