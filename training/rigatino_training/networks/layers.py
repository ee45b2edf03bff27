"""Building blocks that the networks share."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

NOISE_SHAPE = (1, 6, 64, 64)


def create_conv(
    in_channels: int, out_channels: int, size: int = 3, *, dilation: int = 1, gain: float = 1.0
) -> nn.Conv2d:
    """A same-size convolution whose initial output has `gain` times its input's standard deviation."""
    layer = nn.Conv2d(in_channels, out_channels, size, padding=dilation * (size // 2), dilation=dilation)
    return _initialize_conv(layer, gain)


def create_strided_conv(in_channels: int, out_channels: int, size: int = 3, *, gain: float = 1.0) -> nn.Conv2d:
    return _initialize_conv(nn.Conv2d(in_channels, out_channels, size, stride=2, padding=1), gain)


def _initialize_conv(layer: nn.Conv2d, gain: float) -> nn.Conv2d:
    nn.init.normal_(layer.weight, std=gain * layer.weight[0].numel() ** -0.5)
    assert layer.bias is not None
    nn.init.zeros_(layer.bias)
    return layer


def apply_activation(x: Tensor) -> Tensor:
    """Leaky ReLU, because plain ReLUs in the deep layers stop firing early in training. ONNX Runtime fuses either."""
    return F.leaky_relu(x, 0.2)


def upsample(x: Tensor, factor: float) -> Tensor:
    return F.interpolate(x, scale_factor=factor, mode="bilinear", align_corners=False)


def shuffle_to_pixels(x: Tensor) -> Tensor:
    """(B, 4C, H, W) features → (B, C, 2H, 2W) float32 pixels, in the layout of the other pixel tensors."""
    return F.pixel_shuffle(x.contiguous(), 2).float()


class Residual(nn.Module):
    def __init__(self, width: int, dilation: int = 1) -> None:
        super().__init__()
        self.first = create_conv(width, width, dilation=dilation, gain=1.4)
        self.second = create_conv(width, width, gain=0.2)

    def forward(self, x: Tensor) -> Tensor:
        return x + self.second(apply_activation(self.first(x)))


class Merge(nn.Module):
    """Doubles the size of coarse features and mixes them with a skip connection."""

    def __init__(self, coarse: int, fine: int) -> None:
        super().__init__()
        self.narrow = create_conv(coarse, fine, 1, gain=0.7)
        self.mix = create_conv(fine, fine)

    def add_skip(self, coarse: Tensor, skip: Tensor) -> Tensor:
        return skip + F.interpolate(self.narrow(coarse), scale_factor=2.0)

    def forward(self, coarse: Tensor, skip: Tensor) -> Tensor:
        return apply_activation(self.mix(self.add_skip(coarse, skip)))


class NoisyMerge(Merge):
    """A merge modulated by noise. Without noise, generated texture is periodic in the network's strides.

    The noise is a constant buffer, so that exported graphs hold no random operator.
    """

    noise: Tensor

    def __init__(self, coarse: int, fine: int) -> None:
        super().__init__(coarse, fine)
        self.noise_projection = create_conv(NOISE_SHAPE[1], fine, 1, gain=0.1)
        self.register_buffer("noise", torch.randn(NOISE_SHAPE))

    def forward(self, coarse: Tensor, skip: Tensor) -> Tensor:
        height, width = skip.shape[2:]
        noise = self.noise.repeat(1, 1, (height - 1) // NOISE_SHAPE[2] + 1, (width - 1) // NOISE_SHAPE[3] + 1)
        return apply_activation(
            self.mix(self.add_skip(coarse, skip) * (1 + self.noise_projection(noise[..., :height, :width])))
        )


class LineAttention(nn.Module):
    """Self-attention whose four heads are initialized to attend along rows, along columns, locally and globally.

    A learned distance penalty replaces positional encodings, so any tile size works.
    """

    def __init__(self, width: int) -> None:
        super().__init__()
        self.norm = nn.LayerNorm(width)
        self.project = nn.Linear(width, 3 * width)
        self.output = nn.Linear(width, width)
        nn.init.normal_(self.output.weight, std=0.2 * width**-0.5)
        per_row_and_column = torch.tensor([[3.0, 0.05], [0.05, 3.0], [0.6, 0.6], [0.2, 0.1]])
        self.log_penalty = nn.Parameter(per_row_and_column.log())

    def forward(self, x: Tensor) -> Tensor:
        _, width, rows, columns = x.shape
        heads = self.log_penalty.shape[0]
        tokens = self.project(self.norm(x.flatten(2).transpose(1, 2)))
        query_key_value = tokens.reshape(-1, rows * columns, 3, heads, width // heads).permute(2, 0, 3, 1, 4)
        scores = (query_key_value[0] * (width // heads) ** -0.5) @ query_key_value[1].transpose(2, 3)
        weights = (scores - self._compute_distance_penalty(rows, columns)).softmax(-1)
        mixed = (weights @ query_key_value[2]).transpose(1, 2).reshape(-1, rows, columns, width)
        return x + self.output(mixed).permute(0, 3, 1, 2)

    def _compute_distance_penalty(self, rows: int, columns: int) -> Tensor:
        penalty = self.log_penalty.exp()[:, :, None, None]
        row = torch.arange(rows).to(penalty)[:, None].expand(rows, columns).flatten()
        column = torch.arange(columns).to(penalty)[None].expand(rows, columns).flatten()
        return penalty[:, 0] * (row[:, None] - row).abs() + penalty[:, 1] * (column[:, None] - column).abs()
