"""Checkpoints: safetensors files whose header holds the network's name, configuration and training history."""

import hashlib
import json
from collections.abc import Mapping
from dataclasses import asdict
from pathlib import Path
from typing import Any

from safetensors import SafetensorError, safe_open
from safetensors.torch import save
from torch import Tensor

from rigatino.errors import SetupError
from rigatino.runtimes.repository import Repository
from rigatino.storage import write_atomically
from rigatino_training.networks.registry import NETWORKS, Network, get_network_name

FORMAT_VERSION = 4
# Module attribute → its name in files. The model version hashes the stored names, so they never change.
_STORED_NAMES = {
    "auxiliary_head": "glance_head",
    "error_code": "doubt_code",
    "from_previous_eighth": "recall_eighth",
    "from_previous_sixteenth": "recall_sixteenth",
    "noise_projection": "shake",
}
_ATTRIBUTE_NAMES = {stored: attribute for attribute, stored in _STORED_NAMES.items()}

type History = list[dict[str, Any]]


def get_pretrained_path(name: str) -> Path:
    """`name` is a graph of the bundled repository: generator, generator_large, refiner, denoiser or detector."""
    return Repository.open().get_checkpoint_path(name)


def resolve_checkpoint(argument: str, network_name: str) -> Path:
    """`argument` is a path, "shipped", or for a generator "shipped-large"."""
    if argument == "shipped-large":
        return get_pretrained_path("generator_large")
    return get_pretrained_path(network_name) if argument == "shipped" else Path(argument)


def get_stored_key(key: str) -> str:
    """Maps a `state_dict` key to its name in a checkpoint."""
    return _rename_key(key, _STORED_NAMES)


def _rename_key(key: str, names: Mapping[str, str]) -> str:
    prefix, separator, path = key.rpartition("/")
    return prefix + separator + ".".join(names.get(name, name) for name in path.split("."))


def write_tensors(path: Path, tensors: Mapping[str, Tensor], header: Mapping[str, Any]) -> None:
    stored = {get_stored_key(key): tensor.detach().cpu().contiguous() for key, tensor in tensors.items()}
    metadata = {"rigatino": json.dumps({"format_version": FORMAT_VERSION, **header})}
    write_atomically(path, save(stored, metadata))


def read_tensors(path: Path) -> tuple[dict[str, Tensor], dict[str, Any]]:
    """Returns the tensors by `state_dict` key, and the header. Raises SetupError for any other kind of file."""
    try:
        with safe_open(path, "pt") as file:
            header = json.loads((file.metadata() or {})["rigatino"])
            tensors = {_rename_key(key, _ATTRIBUTE_NAMES): file.get_tensor(key) for key in file.keys()}  # noqa: SIM118
    except (OSError, SafetensorError, KeyError) as error:
        raise SetupError(f"{path} is not a Rigatino checkpoint ({error}).") from error
    if header["format_version"] > FORMAT_VERSION:
        raise SetupError(f"{path} has checkpoint format {header['format_version']}. Upgrade Rigatino to read it.")
    return tensors, header


def save_network(path: Path, network: Network, history: History) -> None:
    """Weights are stored in half precision, so the fp32 and fp16 exports hold the same values."""
    header = {"network": get_network_name(type(network)), "config": asdict(network.config), "history": history}
    write_tensors(path, {key: value.half() for key, value in network.state_dict().items()}, header)


def create_network(name: str, stored_config: Mapping[str, Any]) -> Any:
    """Fields that an older format lacks take their defaults, which describe that format's architecture."""
    entry = NETWORKS[name]
    fields = {field: tuple(value) if isinstance(value, list) else value for field, value in stored_config.items()}
    return entry.network_class(entry.config_class(**fields))


def load_network[N: Network](path: Path, network_class: type[N]) -> tuple[N, History]:
    """Returns the network in float32, and a record of each run that trained it."""
    tensors, header = read_tensors(path)
    expected_name = get_network_name(network_class)
    if header.get("network") != expected_name:
        raise SetupError(f"{path} holds {header.get('network', 'training state')}, not {expected_name} weights.")
    network = create_network(expected_name, header["config"])
    network.load_state_dict(tensors)
    return network.eval(), header["history"]


def compute_model_version(*networks: Network) -> str:
    """The first 12 hexadecimal digits of the SHA-256 of the stored keys and float32 weights."""
    digest = hashlib.sha256()
    for network in networks:
        weights = {get_stored_key(key): weight for key, weight in network.state_dict().items()}
        for key in sorted(weights):
            digest.update(key.encode() + weights[key].numpy().tobytes())
    return digest.hexdigest()[:12]
