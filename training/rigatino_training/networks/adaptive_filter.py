"""Interpolates masked luminance under a Gaussian random field that is fitted to the local texture.

The generator's filters are the same for every image. These follow the direction and spectrum of the nearby brushwork,
grain or edge, which determine the first few pixels inside a mask.
"""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

# Zero-mean 3×3 filters have eight dimensions.
FILTER_COUNT = 8
CELL_SIZE = 4  # pixels that share one power estimate and one precision for each filter
_PRECISION_UNIT = 0.3 / FILTER_COUNT
_MIN_POWER = 1e-6


class AdaptiveFilter(nn.Module):
    """Unrolled gradient descent with momentum on Σ precision × response², over the masked pixels.

    It always runs in float32: half precision would round away faint texture.
    """

    def __init__(self, step_count: int) -> None:
        super().__init__()
        self.analysis = nn.Parameter(0.2 * torch.randn(FILTER_COUNT, 1, 3, 3))
        # Added to the transposed analysis filters, as each step's preconditioner.
        self.synthesis = nn.Parameter(torch.zeros(step_count, FILTER_COUNT, 3, 3))
        self.momentum = nn.Parameter(torch.full((step_count - 1,), 0.4))

    def compute_responses(self, luminance: Tensor) -> Tensor:
        """(B, 1, H, W) → (B, FILTER_COUNT, H, W)."""
        return F.conv2d(F.pad(luminance, [1] * 4, "replicate"), self._normalize_filters())

    def forward(self, luminance: Tensor, responses: Tensor, precision: Tensor, mask: Tensor) -> Tensor:
        """Returns the filtered `luminance`, given its `responses` and a `precision` for each cell and filter."""
        kernels = self._normalize_filters() + self.synthesis.float()[:, :, None]
        precision = F.interpolate(precision.float() * _PRECISION_UNIT, scale_factor=float(CELL_SIZE))
        update = mask * F.conv_transpose2d(responses * precision, kernels[0], padding=1)
        for step in range(1, len(kernels)):
            luminance = luminance - update
            gradient = F.conv_transpose2d(self.compute_responses(luminance) * precision, kernels[step], padding=1)
            update = mask * gradient + self.momentum[step - 1].float() * update
        return luminance - update

    def _normalize_filters(self) -> Tensor:
        centered = self.analysis.float() - self.analysis.float().mean((2, 3), keepdim=True)
        normalized = centered * centered.square().sum((2, 3), keepdim=True).rsqrt()
        # The responses take the layout of the filters, and channels-last is several times as fast on a CPU.
        return normalized.reshape(FILTER_COUNT, 3, 3, 1).permute(0, 3, 1, 2)


def compute_log_power(responses: Tensor) -> Tensor:
    """Returns each filter's log mean square over the 3×3 cells around each cell."""
    power = F.avg_pool2d(responses * responses, CELL_SIZE)
    return F.avg_pool2d(power, 3, 1, 1, count_include_pad=False).add(_MIN_POWER).log()
