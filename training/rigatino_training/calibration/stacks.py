"""Conformal calibration of the half-widths of each band of multispectral stacks."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from rigatino.context import RequestContext
from rigatino.errors import InvalidInputError
from rigatino.geometry import UINT16_MAX, Mask
from rigatino.imaging.decoder import EncodedImage, decode_image
from rigatino.imaging.image import DecodedImage
from rigatino.pipeline.engine import Engine
from rigatino.schemas.options import Options
from rigatino_training.calibration.conformal import compute_conformal_factor
from rigatino_training.data.synthetic_masks import draw_random_mask

_CROP_SIDE = 384
_SAMPLE_COUNT = 3000
_MIN_FACTOR = 0.01


def are_stacks(paths: Sequence[Path]) -> bool:
    """Return whether the files are multispectral. Raises InvalidInputError if they differ in that or in band count."""
    band_counts = {
        EncodedImage(path).band_count if path.suffix.lower() in (".tif", ".tiff") else 0: path for path in paths
    }
    if len(band_counts) > 1:
        examples = " and ".join(f"{path} has {count or 'no'} bands" for count, path in band_counts.items())
        raise InvalidInputError(f"Use only color images, or only stacks from one camera: {examples}.")
    return any(band_counts)


def inpaint_masked_spectra(
    engine: Engine, image: DecodedImage, mask: Mask, options: Options
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return (N, C) targets, predictions and half-widths of the finite masked pixels, in units of `max_value`."""
    inpainted = replace(image, pixels=image.pixels.copy())
    half_widths = engine.inpaint(inpainted, mask, options, RequestContext()).band_uncertainty
    assert half_widths is not None
    scored = mask & np.isfinite(image.pixels).all(axis=2)
    half_widths = half_widths[scored] / (UINT16_MAX if half_widths.dtype == np.uint16 else 1.0)
    return image.pixels[scored] / float(image.max_value), inpainted.pixels[scored] / float(image.max_value), half_widths


def fit_band_factors(engine: Engine, paths: Sequence[Path], case_count: int) -> tuple[float, ...]:
    """Return the multiplier of each band's half-width that gives the nominal coverage when all bands are damaged."""
    engine = replace(engine, calibration=engine.calibration.model_copy(update={"band_factors": ()}))
    image_scores = []
    for seed, path in enumerate(paths):
        image, rng, scores = decode_image(path), np.random.default_rng(seed), []
        for _ in range(case_count):
            top, left = (rng.integers(max(0, side - _CROP_SIDE) + 1) for side in image.shape)
            crop = replace(image, pixels=image.pixels[top : top + _CROP_SIDE, left : left + _CROP_SIDE])
            mask = draw_random_mask(rng, crop.shape)
            if 0 < mask.mean() < 1:
                targets, predictions, half_widths = inpaint_masked_spectra(engine, crop, mask, Options.parse({}))
                ratios = np.abs(predictions - targets) / np.maximum(half_widths, 1e-30)
                scores += [rng.choice(ratios, _SAMPLE_COUNT)] if len(ratios) else []
        if scores:
            image_scores.append(np.concatenate(scores).T)
    if not image_scores:
        raise InvalidInputError("No stack has finite pixels under a synthetic mask, so there is nothing to calibrate.")
    return tuple(round(max(compute_conformal_factor(band), _MIN_FACTOR), 4) for band in zip(*image_scores, strict=True))
