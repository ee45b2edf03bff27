"""Appearance losses: VGG distances and discriminators. They act on a network through one image gradient."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn

from rigatino_training.losses import adversarial, perceptual, pixel
from rigatino_training.losses.lpips_weights import load_channel_weights
from rigatino_training.networks.backbones import Dino, Vgg
from rigatino_training.networks.discriminators import Critic, FeatureDiscriminator, PixelDiscriminator
from rigatino_training.train.config import LossWeights
from rigatino_training.train.distributed import DeviceContext
from rigatino_training.train.objectives.base import AppearanceSamples, Losses
from rigatino_training.train.optimizer import Optimizer

DISCRIMINATOR_RATE_FACTOR = 0.2  # of the network's learning rate
# Keeps image gradients from underflowing in fp16.
_GRADIENT_SCALE = 256.0


class DistortionLosses(nn.Module):
    """The appearance losses that need no discriminator."""

    def __init__(self, weights: LossWeights, vgg: Vgg | None) -> None:
        super().__init__()
        self.weights, self.vgg = weights, vgg
        self.channel_weights = nn.ParameterList(load_channel_weights() if weights.lpips else []).requires_grad_(False)

    def forward(self, prediction: Tensor, target: Tensor, mask: Tensor) -> Losses:
        weights, losses = self.weights, {}
        if self.vgg is not None:
            predicted, expected = self.vgg(prediction), self.vgg(target)
            if weights.lpips:
                distances = perceptual.compute_lpips(predicted, expected, list(self.channel_weights))
                losses["lpips"] = (distances / mask.mean((1, 2, 3)).clamp(min=0.15)).mean()
            if weights.perceptual:
                losses["perceptual"] = perceptual.compute_perceptual_loss(predicted[:3], expected[:3], mask)
            if weights.style:
                losses["style"] = perceptual.compute_style_loss(predicted[:3], expected[:3])
            if weights.patch_gram:
                losses["patch_gram"] = perceptual.compute_patch_gram_loss(predicted[1], mask)
        if weights.total_variation:
            losses["total_variation"] = pixel.compute_total_variation(prediction, mask)
        return {name: getattr(weights, name) * value for name, value in losses.items()}


class AppearanceTrainer:
    """Computes the image gradient of all appearance losses, and trains their discriminators."""

    def __init__(self, weights: LossWeights, context: DeviceContext, compile_function: Callable[[Any], Any]) -> None:
        self.weights, self.context = weights, context
        self.stateful: dict[str, Any] = {}  # by prefix in the training state
        vgg = Vgg.load_pretrained(5 if weights.lpips else 3) if weights.needs_vgg else None
        self.compute_distortion = compile_function(context.move_module(DistortionLosses(weights, vgg)))
        if weights.adversarial:
            self._add_discriminator("critic", Critic())
        if weights.pixel_adversarial:
            self._add_discriminator("pixel_adversarial", PixelDiscriminator())
        if weights.feature_adversarial:
            self.extract_features = compile_function(context.move_module(Dino()))
            self._add_discriminator("feature_adversarial", FeatureDiscriminator())

    def _add_discriminator(self, name: str, module: nn.Module) -> None:
        self.stateful[name] = self.context.move_module(module)
        self.stateful[f"{name}_optimizer"] = Optimizer(module, self.context.dtype, is_discriminator=name != "critic")

    def train_step(self, samples: AppearanceSamples, learning_rate: float) -> tuple[Tensor, Losses]:
        """Returns the gradient with respect to `samples.prediction`, and the losses for logging."""
        prediction, target, mask = samples.prediction.detach().requires_grad_(), samples.target, samples.mask
        with self.context.autocast():
            losses = self.compute_distortion(prediction, target, mask)
            if critic := self.stateful.get("critic"):
                losses["adversarial"] = -self.weights.adversarial * critic(prediction, mask).mean()
        distortion_gradient = gradient = _compute_gradient(torch.stack(list(losses.values())).sum(), prediction)
        if critic:
            losses["critic"] = adversarial.compute_critic_loss(critic, prediction, target, mask)
            self.stateful["critic_optimizer"].step(losses["critic"], learning_rate)

        for name in ("pixel_adversarial", "feature_adversarial"):
            if name not in self.stateful:
                continue
            with self.context.autocast():
                fake_logits, real_logits = (self._discriminate(name, image, mask) for image in (prediction, target))
            losses[name] = adversarial.compute_hinge_loss(fake_logits, real_logits, mask)
            # One forward pass serves both backward passes, so the weights change only after the second.
            optimizer = self.stateful[f"{name}_optimizer"]
            optimizer.backward(losses[name], retain_graph=True)
            adversarial_gradient = _compute_gradient(-adversarial.average_patches(fake_logits, mask), prediction)
            optimizer.update(DISCRIMINATOR_RATE_FACTOR * learning_rate)
            matched = adversarial.match_gradient_norm(adversarial_gradient, distortion_gradient, mask)
            gradient = gradient + getattr(self.weights, name) * matched
        return gradient, losses

    def _discriminate(self, name: str, image: Tensor, mask: Tensor) -> list[Tensor]:
        if name == "feature_adversarial":
            return self.stateful[name](self.extract_features(image))
        return self.stateful[name](image, mask)


def _compute_gradient(loss: Tensor, image: Tensor) -> Tensor:
    return torch.autograd.grad(_GRADIENT_SCALE * loss, image)[0] / _GRADIENT_SCALE
