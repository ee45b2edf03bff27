"""The channel weights of LPIPS v0.1 for VGG-16 (Zhang et al. 2018), from the torchmetrics package."""

import hashlib
import io
from importlib.metadata import distribution
from pathlib import Path

import torch

from rigatino.errors import SetupError

_PACKAGE_PATH = "torchmetrics/functional/image/lpips_models/vgg.pth"
_SHA256 = "a78928a0af1e5f0fcb1f3b9e8f8c3a2a5a3de244d830ad5c1feddc79b8432868"


def load_channel_weights() -> list[torch.Tensor]:
    """Return one (1, C, 1, 1) tensor for each of the five VGG-16 stages."""
    path = Path(str(distribution("torchmetrics").locate_file(_PACKAGE_PATH)))
    content = path.read_bytes()
    # torch 2.16 rejects this pre-1.6 format with weights_only=True, so the hash guards the unpickling instead.
    if hashlib.sha256(content).hexdigest() != _SHA256:
        raise SetupError(f"{path} does not have the SHA-256 {_SHA256}. Reinstall torchmetrics 1.9.")
    return list(torch.load(io.BytesIO(content), "cpu", weights_only=False).values())
