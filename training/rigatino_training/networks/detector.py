"""The defect detector: a U-Net that predicts, for each pixel, whether dust, a hair, a scratch or a crack covers it."""

from dataclasses import dataclass
from itertools import pairwise

import torch
import torch.nn.functional as F
from torch import Tensor, nn

INITIAL_LOGIT = -3.5  # about the fraction of damaged pixels in training samples
HIGH_PASS_GAIN = 8.0


@dataclass(frozen=True)
class DetectorConfig:
    widths: tuple[int, ...] = (32, 48, 64, 96, 128)  # channels at 1/2, 1/4, ... 1/32 of the image size
    depths: tuple[int, ...] = (1, 2, 2, 2)  # residual convolutions of the encoder at 1/4, ... 1/32
    ridge_sizes: tuple[int, ...] = ()  # window sizes of the top-hat and black-hat inputs


PRESETS = {
    "shipped": DetectorConfig(widths=(16, 48, 64, 96), depths=(1, 2, 2), ridge_sizes=(5, 13)),
    "compact": DetectorConfig(widths=(16, 32, 32, 48), depths=(1, 1, 2), ridge_sizes=(5, 13)),
    "tiny": DetectorConfig(widths=(8, 8, 8, 8, 8), depths=(1, 1, 1, 1)),
}


def _create_convolution(inputs: int, outputs: int, size: int = 3, stride: int = 1, gain: float = 1.0) -> nn.Conv2d:
    layer = nn.Conv2d(inputs, outputs, size, stride, padding=(size - 1) // 2)
    nn.init.normal_(layer.weight, std=gain * (inputs * size * size) ** -0.5)
    assert layer.bias is not None
    nn.init.zeros_(layer.bias)
    return layer


def _dilate(values: Tensor, size: int) -> Tensor:
    """A size×size maximum filter for values above -2. Doubling the window is much faster than max_pool2d."""
    values, window = F.pad(values, 4 * [size // 2], value=-2.0), 1
    while window < size:
        shift = min(window, size - window)
        values = torch.maximum(values[:, :, shift:], values[:, :, :-shift])
        values = torch.maximum(values[..., shift:], values[..., :-shift])
        window += shift
    return values


def compute_ridges(image: Tensor, sizes: tuple[int, ...]) -> Tensor:
    """Return (B, 2 × len(sizes), H, W): the contrast of light and of dark structures that are thinner than each size.

    A network needs several layers, and many more samples, to learn what these fixed morphological filters compute.
    """
    # A gray defect differs most from the darkest channel if it is light, and from the brightest if it is dark.
    red, green, blue = image[:, 0], image[:, 1], image[:, 2]
    values = torch.stack([red.minimum(green).minimum(blue), -red.maximum(green).maximum(blue)], 1)
    ridges = torch.cat([values - _dilate(-_dilate(-values, size), size) for size in sizes], 1)
    return 4 * (ridges + 0.01).sqrt() - 0.8


class _Stem(nn.Module):
    """A 6×6 convolution of stride 2 that amplifies local contrast, which is small next to the pixel values."""

    def __init__(self, width: int, ridge_sizes: tuple[int, ...]) -> None:
        super().__init__()
        self.ridge_sizes = ridge_sizes
        self.convolution = _create_convolution(3, width, 6, stride=2)
        if ridge_sizes:
            self.ridge_convolution = _create_convolution(2 * len(ridge_sizes), width, 4, stride=2)

    def forward(self, image: Tensor) -> Tensor:
        assert self.convolution.bias is not None
        weight, bias = self.convolution.weight.float(), self.convolution.bias.float()
        mean = weight.mean((2, 3), keepdim=True)
        kernel = HIGH_PASS_GAIN * (weight - mean) + 2 * mean
        # Reduced precision would round away the faintest defects.
        with torch.autocast(image.device.type, enabled=False):
            features = F.conv2d(image - 0.5, kernel, bias, stride=2, padding=2)
        dtype = self.convolution.weight.dtype
        if not self.ridge_sizes:
            return features.to(dtype)
        ridges = compute_ridges(image, self.ridge_sizes).to(dtype)
        return features.to(dtype) + self.ridge_convolution(ridges)


class _ResidualConvolution(nn.Module):
    """relu(x + conv(x)), which ONNX Runtime fuses into one operator."""

    def __init__(self, width: int, size: int = 3) -> None:
        super().__init__()
        self.convolution = _create_convolution(width, width, size, gain=0.5)

    def forward(self, features: Tensor) -> Tensor:
        return F.relu(features + self.convolution(features))


class _DecoderStage(nn.Module):
    def __init__(self, coarse_width: int, width: int) -> None:
        super().__init__()
        self.projection = _create_convolution(coarse_width, width, 1, gain=0.5)
        self.convolution = _create_convolution(width, width, gain=1.2)

    def forward(self, coarse: Tensor, skip: Tensor) -> Tensor:
        upsampled = F.interpolate(self.projection(coarse), scale_factor=2.0, mode="nearest")
        return F.relu(self.convolution(F.relu(skip + upsampled)))


class Detector(nn.Module):
    def __init__(self, config: DetectorConfig) -> None:
        super().__init__()
        self.config = config
        widths = config.widths
        self.stem = nn.Sequential(_Stem(widths[0], config.ridge_sizes), nn.ReLU(), _ResidualConvolution(widths[0], 1))
        self.encoder = nn.ModuleList(
            nn.Sequential(
                _create_convolution(fine, coarse, stride=2, gain=1.4),
                nn.ReLU(),
                *(_ResidualConvolution(coarse) for _ in range(depth)),
            )
            for (fine, coarse), depth in zip(pairwise(widths), config.depths, strict=True)
        )
        self.decoder = nn.ModuleList(_DecoderStage(coarse, fine) for coarse, fine in pairwise(reversed(widths)))
        self.logit_head = _create_convolution(widths[0], 2 * 2, gain=0.1)

    def forward(self, image: Tensor) -> Tensor:
        """Map (B, 3, H, W) RGB in [0, 1] to (B, 1, H, W) logits. H and W must be multiples of 32."""
        features = self.stem(image)
        skips = []
        for stage in self.encoder:
            skips.append(features)
            features = stage(features)
        for stage in self.decoder:
            features = stage(features, skips.pop())
        return F.pixel_shuffle(self.logit_head(features), 2).float() + INITIAL_LOGIT


def compute_detection_loss(logits: Tensor, target: Tensor, damaged: Tensor, clean: Tensor) -> Tensor:
    """Return the mean over the samples of the square root of their weighted cross-entropy.

    `logits` and the 0/1 `target` are (B, 1, H, W); `damaged` and `clean` are (B, 3, H, W) in [0, 1].
    Without the root, the few samples with large flakes dominate the gradient, and predictions become diffuse.
    """
    logits, target = logits.float(), target.float()
    error = (damaged.float() - clean.float()).abs().amax(1, keepdim=True)
    # A missed pixel costs PSNR in proportion to its error. A false positive beside a defect costs little.
    weight = torch.where(target > 0, (12 * error).clamp(0.25, 4.0), 1 - 0.6 * _dilate(target, 3))
    cross_entropy = (weight * F.binary_cross_entropy_with_logits(logits, target, reduction="none")).mean((1, 2, 3))
    return 5 * (cross_entropy + 0.002).sqrt().mean()
