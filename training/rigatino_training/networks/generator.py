"""The uncertainty-aware feedback generator (Ma et al. 2023, figures 2 and 3)."""

from dataclasses import dataclass, replace
from typing import Literal, NamedTuple, Self

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from rigatino.schemas.options import MAX_ITERATIONS
from rigatino_training.networks.conditioning import FEATURE_COUNT, compute_prefill, extract_features
from rigatino_training.networks.layers import (
    LineAttention,
    Merge,
    NoisyMerge,
    Residual,
    apply_activation,
    create_conv,
    create_strided_conv,
    shuffle_to_pixels,
)

# The quantization error of 8-bit pixels is a lower bound on the predicted error.
MIN_SCALE = 1e-3


@dataclass(frozen=True)
class GeneratorConfig:
    """The field names are keys of a checkpoint's header."""

    widths: tuple[int, int, int, int] = (32, 48, 96, 160)  # at 1/2, 1/4, 1/8 and 1/16 of the tile
    dilations: tuple[int, ...] = (2,)
    fusion: Literal["adaptive", "concatenate", "none"] = "adaptive"  # the last two are the paper's ablations
    stages: int = 1  # feedback blocks with separate weights; the last runs all remaining iterations
    detail_dilations: tuple[int, ...] = ()  # of residual blocks that only the detail layer uses


PRESETS = {
    "shipped": GeneratorConfig(stages=3),
    "large": GeneratorConfig(widths=(48, 80, 160, 320), stages=3, detail_dilations=(2, 1)),
    "paper": GeneratorConfig(widths=(128, 256, 640, 1024), dilations=(2, 2, 4, 4)),
    "tiny": GeneratorConfig(widths=(8, 8, 8, 16), stages=2),
    "no-feedback": GeneratorConfig(fusion="none"),
    "concatenation": GeneratorConfig(fusion="concatenate", stages=3),
}


class EncoderOutput(NamedTuple):
    prefill: Tensor
    contrast: Tensor
    skip: Tensor  # at half size
    shallow: Tensor  # F_in, at quarter size
    normalized: Tensor  # Eq. 3


class FeedbackState(NamedTuple):
    """The features that one iteration passes to the next."""

    hidden: Tensor  # at quarter size
    eighth: Tensor
    sixteenth: Tensor


class GeneratorOutput(NamedTuple):
    fill: Tensor  # (B, 3, H, W), the minimum-error prediction
    scale: Tensor  # (B, 1, H, W), its expected absolute error
    detail: Tensor  # (B, 3, H, W), added to `fill` for a realistic image


class FeedbackBlock(nn.Module):
    """Eq. 1 and 4: the previous hidden state and its predicted error modulate a U-Net over the shallow features.

    With `reuses_deep_features`, the block also adds the previous iteration's 1/8 and 1/16 features.
    """

    def __init__(self, config: GeneratorConfig, reuses_deep_features: bool = False) -> None:
        super().__init__()
        _, quarter, eighth, sixteenth = config.widths
        self.fusion = config.fusion
        self.step_code = nn.Parameter(torch.zeros(MAX_ITERATIONS, quarter, 1, 1))
        self.error_code = nn.Parameter(torch.randn(quarter, 1, 1))
        self.scale = create_conv(quarter, quarter, 1, gain=0.2)
        self.shift = create_conv(quarter, quarter, 1, gain=0.7)
        self.to_eighth = create_strided_conv(quarter, eighth)
        self.at_eighth = Residual(eighth)
        self.to_sixteenth = create_strided_conv(eighth, sixteenth)
        self.bottleneck = nn.Sequential(
            LineAttention(sixteenth), *(Residual(sixteenth, dilation) for dilation in config.dilations)
        )
        self.up_to_eighth = Merge(sixteenth, eighth)
        self.up_to_quarter = Merge(eighth, quarter)
        self.update = create_conv(quarter, quarter, 1, gain=0.5)
        self.reuses_deep_features = reuses_deep_features
        if reuses_deep_features:
            self.from_previous_eighth = create_conv(eighth, eighth, 1, gain=0.0)
            self.from_previous_sixteenth = create_conv(sixteenth, sixteenth, 1, gain=0.0)

    def forward(self, normalized: Tensor, previous: FeedbackState, predicted_error: Tensor, step: int) -> FeedbackState:
        # A convolution, because a broadcast product would leave the channels-last layout.
        codes = F.conv2d(predicted_error, self.error_code[..., None], self.step_code[step].flatten())
        feedback = previous.hidden + codes
        if self.fusion == "concatenate":
            fused = self.scale(normalized) + self.shift(feedback)
        else:
            fused = (1 + self.scale(feedback)) * normalized + self.shift(feedback)
        eighth = apply_activation(self.to_eighth(fused))
        if self.reuses_deep_features:
            eighth = eighth + self.from_previous_eighth(previous.eighth)
        eighth = self.at_eighth(eighth)
        sixteenth = self.to_sixteenth(eighth)
        if self.reuses_deep_features:
            sixteenth = sixteenth + self.from_previous_sixteenth(previous.sixteenth)
        sixteenth = self.bottleneck(sixteenth)
        eighth = self.up_to_eighth(sixteenth, eighth)
        return FeedbackState(previous.hidden + self.update(self.up_to_quarter(eighth, fused)), eighth, sixteenth)


class Generator(nn.Module):
    """Inpaints tiles whose sides are multiples of 32. Only a feedback block runs once per iteration.

    Stored optimizer state is indexed by parameter order, so new layers are registered last.
    """

    def __init__(self, config: GeneratorConfig) -> None:
        super().__init__()
        self.config = config
        half, quarter, _, _ = config.widths
        self.stem = create_strided_conv(FEATURE_COUNT, half, 4)
        self.at_half = create_conv(half, half, gain=1.4)
        self.to_quarter = create_strided_conv(half, quarter)
        self.feedback = FeedbackBlock(config)
        self.auxiliary_head = create_conv(quarter, 4, 1, gain=0.05)
        self.up_to_half = Merge(quarter, half)
        self.reconstruct = create_conv(half, half, gain=1.4)
        self.fill_head = create_conv(half, 4 * 4, gain=0.05)
        self.detail_from_hidden = NoisyMerge(quarter, half)
        self.detail_head = create_conv(half, 4 * 4, gain=0.01)
        self.later = nn.ModuleList(FeedbackBlock(config, reuses_deep_features=True) for _ in range(1, config.stages))
        self.detail_blocks = nn.Sequential(*(Residual(quarter, dilation) for dilation in config.detail_dilations))

    def copy_with_stages(self, stages: int) -> Self:
        """Added stages start as copies of the last one, so the output is unchanged."""
        copy = type(self)(replace(self.config, stages=stages))
        for block in copy.later:
            block.load_state_dict(self._get_block(MAX_ITERATIONS).state_dict(), strict=False)
        copy.load_state_dict(self.state_dict(), strict=False)
        return copy

    def _get_block(self, step: int) -> nn.Module:
        return [self.feedback, *self.later][min(step, len(self.later))]

    def encode(self, image: Tensor, mask: Tensor) -> EncoderOutput:
        prefill = compute_prefill(image, mask)
        features, contrast = extract_features(prefill, mask)
        return self.encode_stem(prefill, contrast, self.stem(features.to(self.stem.weight.dtype)))

    def encode_stem(self, prefill: Tensor, contrast: Tensor, stem: Tensor) -> EncoderOutput:
        skip = stem + apply_activation(self.at_half(stem))
        shallow = self.to_quarter(skip)
        return EncoderOutput(prefill, contrast, skip, shallow, _normalize_instances(shallow))

    def create_state(self, hidden: Tensor) -> FeedbackState:
        """The first block reads no deep features, so they are empty."""
        return FeedbackState(hidden, hidden[:, :0], hidden[:, :0])

    def iterate(self, encoded: EncoderOutput, previous: FeedbackState, step: int) -> FeedbackState:
        if self.config.fusion == "none":
            previous, step = self.create_state(encoded.shallow), 0
        predicted_error = torch.sigmoid(self.auxiliary_head(previous.hidden)[:, 3:])
        return self._get_block(step)(encoded.normalized, previous, predicted_error, step)

    def predict_auxiliary(self, encoded: EncoderOutput, hidden: Tensor) -> tuple[Tensor, Tensor]:
        """Returns a quarter-size correction to the prefill and its error scale, without running the decoder."""
        return _split_prediction(self.auxiliary_head(hidden).float().contiguous(), encoded.contrast)

    def decode_smooth(self, encoded: EncoderOutput, hidden: Tensor, mask: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Eq. 2: returns the minimum-error prediction, its error scale, and the decoder's features."""
        features = self.up_to_half(hidden, encoded.skip)
        features = features + apply_activation(self.reconstruct(features))
        correction, scale = _split_prediction(shuffle_to_pixels(self.fill_head(features)), encoded.contrast)
        return encoded.prefill + mask * correction, scale, features

    def decode_detail(self, hidden: Tensor, features: Tensor, mask: Tensor, contrast: Tensor) -> Tensor:
        features = self.detail_from_hidden(self.detail_blocks(hidden), features)
        return shuffle_to_pixels(self.detail_head(features))[:, :3] * (mask * 0.5 * contrast)

    def decode(self, encoded: EncoderOutput, hidden: Tensor, mask: Tensor) -> GeneratorOutput:
        fill, scale, features = self.decode_smooth(encoded, hidden, mask)
        return GeneratorOutput(fill, scale, self.decode_detail(hidden, features, mask, encoded.contrast))

    def forward(self, image: Tensor, mask: Tensor, iterations: int = MAX_ITERATIONS) -> GeneratorOutput:
        encoded = self.encode(image, mask)
        state = self.create_state(encoded.shallow)
        for step in range(iterations):
            state = self.iterate(encoded, state, step)
        return self.decode(encoded, state.hidden, mask)


def _normalize_instances(x: Tensor) -> Tensor:
    # F.instance_norm would leave the channels-last layout that CPU training depends on.
    centered = x.float() - x.float().mean((2, 3), keepdim=True)
    return (centered * centered.square().mean((2, 3), keepdim=True).add(1e-2).rsqrt()).to(x.dtype)


def _split_prediction(output: Tensor, contrast: Tensor) -> tuple[Tensor, Tensor]:
    """(B, 4, H, W) head output → the color correction and its error scale, in pixel units."""
    scale = 0.2 * contrast * output[:, 3:].clamp(max=4.0).exp() + MIN_SCALE
    return output[:, :3] * (0.5 * contrast), scale
