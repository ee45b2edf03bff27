"""The power spectrum loss of the generator's detail layer."""

import torch
import torch.nn.functional as F
from torch import Tensor

from rigatino_training.losses.pixel import compute_masked_mean

DETAIL_POWER_FRACTION = 0.2


def compute_spectrum_loss(detail: Tensor, residual: Tensor, mask: Tensor) -> Tensor:
    """Returns (B,): minimal when `detail` is achromatic, with DETAIL_POWER_FRACTION of `residual`'s power.

    VGG losses alone are satisfied by one periodic pattern. A penalty on luminance peaks alone would move that pattern
    into the chroma channels.
    """
    detail_power, residual_power = _compute_power(detail * mask), _compute_power(residual * mask)
    # Low frequencies belong to the smooth prediction, and the notch filter removes the highest.
    vertical, horizontal = (torch.fft.fftfreq(side, device=detail.device).abs() for side in detail_power.shape[2:])
    frequency = torch.maximum(vertical[:, None], horizontal)
    band = ((frequency > 0.05) & (frequency < 0.38)).expand_as(detail_power).float()
    ratio = detail_power / (residual_power + 4e-6 * mask.mean((1, 2, 3), keepdim=True))
    expected_ratio = DETAIL_POWER_FRACTION * (torch.arange(3, device=detail.device) == 0)[:, None, None]
    return compute_masked_mean(((ratio + 0.05) / (expected_ratio + 0.05)).log().square(), band)


def _compute_power(image: Tensor) -> Tensor:
    """The binned power spectrum of luminance and two opponent color channels."""
    red, green, blue = image.float().unbind(1)
    opponents = torch.stack([(red + green + blue) / 3, (red - blue) / 2, (red + blue - 2 * green) / 4], 1)
    spectrum = torch.view_as_real(torch.fft.fft2(opponents, norm="ortho"))
    return F.avg_pool2d(spectrum.square().sum(-1), max(1, image.shape[2] // 32))
