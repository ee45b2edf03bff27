"""Renders the maps that a request can select."""

from dataclasses import replace

import cv2
import numpy as np
from numpy.typing import NDArray

from rigatino.context import RequestContext
from rigatino.geometry import UINT16_MAX, Box, Mask, UncertaintyMap
from rigatino.imaging.codecs.png import encode_pixels
from rigatino.imaging.encoder import encode_image
from rigatino.imaging.image import RGB, DecodedImage
from rigatino.pipeline.results import InferenceResult
from rigatino.schemas.output_paths import MapName

# The color scale is fixed, so that heatmaps are comparable. Viridis is legible with color blindness.
HEATMAP_MAX = 0.3
_HEATMAP_OPACITY = 0.7


def encode_map(name: MapName, image: DecodedImage, inference: InferenceResult, threshold: float) -> bytes:
    """Returns a PNG. `image` is the inpainted image."""
    match name:
        case "layer":
            return encode_image(render_layer(image, inference.mask), "png", RequestContext(), keep_metadata=False)
        case "mask":
            return encode_mask(inference.mask)
        case "review":
            return encode_mask(inference.uncertainty > threshold * UINT16_MAX)
        case "heatmap":
            return encode_pixels(render_heatmap(image.to_srgb(), inference.uncertainty))
        case "iterations":
            columns = [np.vstack([srgb, render_heatmap(srgb, widths)]) for srgb, widths in inference.iterations]
            return encode_pixels(np.hstack(columns))
        case "aleatoric" | "epistemic":
            return encode_pixels(inference.component_maps[name])


def encode_mask(mask: Mask) -> bytes:
    """Returns an 8-bit grayscale PNG in which white is masked."""
    return encode_pixels(mask.view(np.uint8) * np.uint8(255))


def render_layer(image: DecodedImage, mask: Mask) -> DecodedImage:
    """Returns the masked pixels on a transparent background. Color spaces that PNG lacks become 8-bit sRGB."""
    if image.layout.color_space not in ("gray", "rgb"):
        image = DecodedImage(image.to_srgb(), RGB)
    color_count, window = image.layout.color_count, Box.from_mask(mask).slices
    pixels = np.zeros((*image.shape, color_count + 1), image.pixels.dtype)
    colors, inside = image.pixels[window], mask[window]
    np.copyto(pixels[window][..., :-1], colors[..., :color_count], where=inside[..., None])
    np.copyto(pixels[window][..., -1], colors[..., -1] if image.layout.has_alpha else image.max_value, where=inside)
    return DecodedImage(pixels, replace(image.layout, extra_channel="alpha"), metadata=image.metadata)


def render_heatmap(srgb: NDArray[np.uint8], uncertainty: UncertaintyMap) -> np.ndarray:
    """Tints an (H, W, 3) image from violet (0) to yellow (HEATMAP_MAX and above) where `uncertainty` is nonzero."""
    if uncertainty.shape != srgb.shape[:2]:
        resized = cv2.resize(uncertainty, (srgb.shape[1], srgb.shape[0]), interpolation=cv2.INTER_NEAREST_EXACT)
        uncertainty = np.asarray(resized, np.uint16)
    levels = cv2.convertScaleAbs(uncertainty, alpha=255 / (HEATMAP_MAX * UINT16_MAX))
    heatmap = cv2.cvtColor(cv2.applyColorMap(levels, cv2.COLORMAP_VIRIDIS), cv2.COLOR_BGR2RGB)
    cv2.addWeighted(heatmap, _HEATMAP_OPACITY, srgb, 1 - _HEATMAP_OPACITY, 0, dst=heatmap)
    np.copyto(heatmap, srgb, where=(uncertainty == 0)[..., None])
    return heatmap
