"""The diffusion proposal's denoiser (Gia, Eq. 3): from a noisy tile, it predicts the clean one.

Its U-Net has the generator's layout, so that training can start from a generator's weights.
"""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from rigatino_training.networks.conditioning import compute_prefill, extract_features
from rigatino_training.networks.generator import Generator, GeneratorConfig
from rigatino_training.networks.layers import create_conv, create_strided_conv, upsample

UNET_PASSES = 2  # for each denoising step
STYLE_PATCH = 16
_STYLE_FILTERS = 16
# Typical magnitude of target - prefill, in units of the tile's contrast.
_TYPICAL_RESIDUAL = 0.4


class Denoiser(nn.Module):
    def __init__(self, config: GeneratorConfig) -> None:
        super().__init__()
        self.config = config
        half, quarter, _, _ = config.widths
        self.backbone = Generator(config)
        self.from_fine = create_strided_conv(4, half, 4, gain=0.1)
        self.from_broad = create_conv(8, half, 1, gain=0.1)
        self.style_filters = create_strided_conv(6, _STYLE_FILTERS, 4)
        self.from_style = create_conv(_STYLE_FILTERS, quarter, 1, gain=0.02)

    def forward(self, image: Tensor, mask: Tensor, noisy: Tensor, sigma: Tensor) -> tuple[Tensor, Tensor]:
        """Returns the clean tile and its error scale. `noisy` has noise of standard deviation `sigma`, (B, 1)."""
        backbone, dtype = self.backbone, self.from_fine.weight.dtype
        prefill = compute_prefill(image, mask)
        features, contrast = extract_features(prefill, mask)
        unit = _TYPICAL_RESIDUAL * contrast
        residual, noise = mask * (noisy - prefill) / unit, sigma[..., None, None] / unit
        fine, middle, broad = (_pool_residual(residual, mask, noise, cell_size) for cell_size in (1, 4, 16))
        coarse = upsample(torch.cat([middle, upsample(broad, 4.0)], 1), 2.0)
        features = features.to(dtype)
        stem = backbone.stem(features) + self.from_fine(fine.to(dtype)) + self.from_broad(coarse.to(dtype))
        encoded = backbone.encode_stem(prefill, contrast, stem)
        hidden = encoded.shallow + upsample(self.from_style(self._encode_style(features[:, :6], mask)), STYLE_PATCH / 4)
        state = backbone.create_state(hidden)
        for step in range(UNET_PASSES):
            state = backbone.iterate(encoded, state, step)
        return backbone.decode_smooth(encoded, state.hidden, mask)[:2]

    def _encode_style(self, features: Tensor, mask: Tensor) -> Tensor:
        """For each patch of the tile, the mean filter responses of the nearest unmasked patches."""
        codes = F.avg_pool2d(self.style_filters(features).abs(), STYLE_PATCH // 2)
        _, width, rows, columns = codes.shape
        positions = torch.stack(torch.meshgrid(torch.arange(rows), torch.arange(columns), indexing="ij")).to(mask)
        distance = (positions.flatten(1)[:, :, None] - positions.flatten(1)[:, None]).square().sum(0).sqrt()
        weights = (-distance - 20 * F.avg_pool2d(mask, STYLE_PATCH).flatten(1)[:, :, None]).softmax(1)
        return (codes.flatten(2) @ weights.to(codes.dtype)).reshape(-1, width, rows, columns)


def _pool_residual(residual: Tensor, mask: Tensor, noise: Tensor, cell_size: int) -> Tensor:
    """Returns each cell's Wiener-filtered mean residual, and its signal fraction. Both tend to 0 as `noise` grows."""
    pooled = (
        F.avg_pool2d(torch.cat([residual, mask], 1), cell_size) if cell_size > 1 else torch.cat([residual, mask], 1)
    )
    return pooled / (pooled[:, 3:] + (noise / cell_size).square()).clamp(min=1e-6)
