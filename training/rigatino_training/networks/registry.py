"""Network name → class, configuration and presets. The names are stored in checkpoints and are `--network` values."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from rigatino_training.networks import detector, generator, refiner
from rigatino_training.networks.denoiser import Denoiser

type Network = generator.Generator | refiner.Refiner | Denoiser | detector.Detector


class NetworkEntry(NamedTuple):
    network_class: type[Any]
    config_class: type[Any]
    presets: Mapping[str, Any]


NETWORKS = {
    "generator": NetworkEntry(generator.Generator, generator.GeneratorConfig, generator.PRESETS),
    "refiner": NetworkEntry(refiner.Refiner, refiner.RefinerConfig, refiner.PRESETS),
    "denoiser": NetworkEntry(Denoiser, generator.GeneratorConfig, generator.PRESETS),
    "detector": NetworkEntry(detector.Detector, detector.DetectorConfig, detector.PRESETS),
}


def get_network_name(network_class: type) -> str:
    return next(name for name, entry in NETWORKS.items() if entry.network_class is network_class)
