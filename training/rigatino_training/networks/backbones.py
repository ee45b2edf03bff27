"""Frozen pretrained feature extractors, downloaded from Hugging Face. Only losses and metrics use them."""

from typing import Self

import torch
from huggingface_hub import hf_hub_download
from safetensors.torch import load_file
from torch import Tensor, nn

from rigatino.errors import SetupError

VGG_REPOSITORY = "timm/vgg16.tv_in1k"
DINO_REPOSITORY = "facebook/dinov2-small"
DINO_LAYERS = (1, 3, 5, 7)
DINO_WIDTH = 384
_VGG_STAGES = ((64, 64), (128, 128), (256, 256, 256), (512, 512, 512), (512, 512, 512))


def _normalize_image(image: Tensor) -> Tensor:
    """With ImageNet's statistics. Python scalars avoid a host-to-device copy in each step."""
    channels = zip(image.unbind(1), (0.485, 0.456, 0.406), (0.229, 0.224, 0.225), strict=True)
    return torch.stack([(channel - mean) / std for channel, mean, std in channels], 1)


class Vgg(nn.Module):
    """The first stages of VGG-16. Returns each stage's last activations, before pooling."""

    def __init__(self, stage_count: int = 3) -> None:
        super().__init__()
        layers: list[nn.Module] = []
        in_channels = 3
        for stage in _VGG_STAGES[:stage_count]:
            for width in stage:
                layers += [nn.Conv2d(in_channels, width, 3, padding=1), nn.ReLU(inplace=True)]
                in_channels = width
            layers.append(nn.MaxPool2d(2))
        self.features = nn.Sequential(*layers[:-1])
        self.requires_grad_(False)

    @classmethod
    def load_pretrained(cls, stage_count: int = 3) -> Self:
        network = cls(stage_count)
        try:
            weights = load_file(hf_hub_download(VGG_REPOSITORY, "model.safetensors"))
        except OSError as error:
            raise SetupError(f"Cannot download {VGG_REPOSITORY} from Hugging Face: {error}") from error
        network.load_state_dict({key: weights[key] for key in network.state_dict()})
        return network

    def forward(self, image: Tensor) -> list[Tensor]:
        x = _normalize_image(image).contiguous(memory_format=torch.channels_last)
        stages = []
        for layer in self.features:
            if isinstance(layer, nn.MaxPool2d):
                stages.append(x)
            x = layer(x)
        return [*stages, x]


class Dino(nn.Module):
    """DINOv2-S. Returns normalized (B, DINO_WIDTH, H // 14, W // 14) patch features for each of DINO_LAYERS."""

    def __init__(self) -> None:
        from transformers import Dinov2Model  # takes seconds to import

        super().__init__()
        try:
            model = Dinov2Model.from_pretrained(DINO_REPOSITORY, dtype=torch.float32)
        except OSError as error:
            raise SetupError(f"Cannot download {DINO_REPOSITORY} from Hugging Face: {error}") from error
        self.embeddings, self.layers = model.embeddings, model.encoder.layer[: max(DINO_LAYERS) + 1]
        self.requires_grad_(False)

    def forward(self, image: Tensor) -> list[Tensor]:
        grid = (image.shape[2] // 14, image.shape[3] // 14)
        tokens, features = self.embeddings(_normalize_image(image)), []
        for index, layer in enumerate(self.layers):
            tokens = layer(tokens)
            if index in DINO_LAYERS:
                patches = nn.functional.layer_norm(tokens[:, 1:], (DINO_WIDTH,))
                features.append(patches.unflatten(1, grid).permute(0, 3, 1, 2))
        return features
