"""The device, the precision, and the process group under torchrun."""

import os
from dataclasses import dataclass
from typing import Self

import torch
import torch.distributed as dist
from torch import Tensor, nn

from rigatino.errors import SetupError

_DTYPES = {"fp32": torch.float32, "bf16": torch.bfloat16, "fp16": torch.float16}


@dataclass(frozen=True)
class DeviceContext:
    device: torch.device
    dtype: torch.dtype
    rank: int

    @classmethod
    def create(cls, device_name: str, precision: str) -> Self:
        if device_name == "cuda" and not torch.cuda.is_available():
            raise SetupError("--device is cuda, but torch finds no GPU. Install a CUDA build, or use --device cpu.")
        if device_name != "cpu" and torch.cuda.is_available():
            device = torch.device("cuda", int(os.environ.get("LOCAL_RANK", 0)))
            torch.cuda.set_device(device)
            torch.backends.cudnn.benchmark = True
            fastest_precision = "bf16" if torch.cuda.is_bf16_supported(including_emulation=False) else "fp16"
        else:
            device = torch.device("cpu")
            fastest_precision = "bf16" if torch.cpu.get_capabilities().get("avx512_bf16") else "fp32"
        if int(os.environ.get("WORLD_SIZE", 1)) > 1:
            dist.init_process_group("nccl" if device.type == "cuda" else "gloo")
        rank = dist.get_rank() if dist.is_initialized() else 0
        return cls(device, _DTYPES[fastest_precision if precision == "auto" else precision], rank)

    def autocast(self) -> torch.autocast:
        return torch.autocast(self.device.type, self.dtype, enabled=self.dtype != torch.float32)

    def move_module[M: nn.Module](self, module: M) -> M:
        return module.to(self.device, memory_format=torch.channels_last)  # type: ignore[call-overload]

    def all_reduce_max(self, *values: float) -> list[float]:
        """The maximum of each value over all ranks, so that every rank takes the same decisions."""
        if not dist.is_initialized():
            return list(values)
        tensor = torch.tensor(values, dtype=torch.float64, device=self.device)
        dist.all_reduce(tensor, dist.ReduceOp.MAX)
        return tensor.tolist()

    def close(self) -> None:
        if dist.is_initialized():
            dist.destroy_process_group()


def all_reduce_mean(tensors: list[Tensor]) -> None:
    """Replaces each tensor with its mean over all ranks, in one collective call."""
    if not dist.is_initialized():
        return
    flattened = torch.cat([tensor.flatten() for tensor in tensors]) / dist.get_world_size()
    dist.all_reduce(flattened)
    for tensor, mean in zip(tensors, flattened.split([tensor.numel() for tensor in tensors]), strict=True):
        tensor.copy_(mean.view(tensor.shape))
