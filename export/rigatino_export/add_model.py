"""`rigatino add-model`: installs a LaMa or MI-GAN ONNX file as a generator."""

import argparse
import hashlib
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from rigatino.errors import InvalidInputError, SetupError
from rigatino.models.onnx_generator import OnnxParameters
from rigatino.models.signatures import Signature
from rigatino.runtimes.manifest import GeneratorEntry
from rigatino.runtimes.onnx_runtime import create_session
from rigatino.runtimes.repository import MANIFEST_NAME
from rigatino.settings import Settings
from rigatino.storage import write_document
from rigatino.validation import validate_fields
from rigatino_export.installation import install_graph, read_signature

# Architecture → Hugging Face repository and file. LaMa's authors publish no ONNX file; Carve made that export.
HUB_FILES = {
    "lama": ("Carve/LaMa-ONNX", "lama_fp32.onnx"),
    "migan": ("andraniksargsyan/migan", "migan_pipeline_v2.onnx"),
}
DEFAULT_TILE_SIZE = 512
_RESERVED_NAMES = ("auto", "small", "large", "diffusion")
_RANGE_FLAGS = {
    "input_range": (("BLACK", "WHITE"), "pixel values of the image input"),
    "output_range": (("BLACK", "WHITE"), "pixel values of the output"),
    "mask_values": (("UNMASKED", "MASKED"), "values of the mask input"),
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("name", help="the value of `model` in requests")
    parser.add_argument("file", nargs="?", type=Path, help="an ONNX file (default: download it from Hugging Face)")
    parser.add_argument(
        "-o", "--out", type=Path, help="the model repository to create or extend (default: RIGATINO_MODEL_REPOSITORY)"
    )
    parser.add_argument("--architecture", choices=HUB_FILES, help="(default: from the name, or the file's inputs)")
    for name, (metavar, description) in _RANGE_FLAGS.items():
        help_text = f"{description} (default: the architecture's)"
        parser.add_argument(f"--{name.replace('_', '-')}", nargs=2, type=float, metavar=metavar, help=help_text)
    parser.add_argument("--tile-size", type=int, help=f"(default: the file's fixed size, or {DEFAULT_TILE_SIZE})")


def run(arguments: argparse.Namespace) -> None:
    name, directory = arguments.name, arguments.out or Settings.load().model_repository
    if not re.fullmatch("[a-z0-9][a-z0-9_-]{0,39}", name) or name in _RESERVED_NAMES:
        raise InvalidInputError(
            f"Invalid name '{name}'. Use up to 40 lowercase letters, digits, - and _, "
            f"and none of {', '.join(_RESERVED_NAMES)}."
        )
    if directory is None:
        raise InvalidInputError("Pass -o DIRECTORY: the model repository to create or extend.")
    architecture = arguments.architecture or next((key for key in HUB_FILES if key in re.sub("[-_]", "", name)), None)
    path = arguments.file or download_graph(architecture)
    overrides = {key: value for key in (*_RANGE_FLAGS, "tile_size") if (value := getattr(arguments, key))}
    parameters = describe_graph(path, architecture, overrides)
    entry = install_generator(directory, name, path, parameters)
    print(f"Added model {name}, version {entry.version}: {parameters.model_dump_json()}")
    print(f"Serve it with RIGATINO_MODEL_REPOSITORY={directory}, and request it with model={name}.")
    print(f"Fit its uncertainty with: rigatino calibrate IMAGES --repository {directory} --model {name}")


def download_graph(architecture: str | None) -> Path:
    if architecture is None:
        raise InvalidInputError(f"Pass an ONNX file, or an --architecture to download: {', '.join(HUB_FILES)}.")
    from huggingface_hub import hf_hub_download

    repository_id, file_name = HUB_FILES[architecture]
    try:
        return Path(hf_hub_download(repository_id, file_name))
    except (OSError, ValueError) as error:
        raise SetupError(
            f"Cannot download {file_name} from {repository_id} on Hugging Face. Download it, and pass its path. {error}"
        ) from error


def describe_graph(path: Path, architecture: str | None, overrides: Mapping[str, Any]) -> OnnxParameters:
    """Derives the parameters from the graph's signature, and checks them on a test tile. Raises InvalidInputError."""
    signature = read_signature(path)
    fields = _read_tensor_fields(path, signature)
    has_one_input = fields["image_input"] == fields["mask_input"]
    if has_one_input and architecture is None:
        raise InvalidInputError(f"{path} has one 4-channel input. Pass --architecture, which sets its channel order.")
    mask_values: tuple[float, float]
    if fields["dtype"] == "uint8":
        mask_values = (0, 255) if architecture == "lama" else (255, 0)
        fields |= {"input_range": (0, 255), "output_range": (0, 255), "mask_values": mask_values}
    elif architecture == "migan":
        mask_values = (0.5, -0.5) if has_one_input else (1, 0)
        fields |= {"input_range": (-1, 1), "output_range": (-1, 1), "mask_values": mask_values, "mask_channel": 0}
    else:
        fields |= {"input_range": (0, 1), "output_range": (0, 1), "mask_values": (0, 1)}
    parameters = validate_fields(OnnxParameters, fields | dict(overrides))
    _check_test_tile(path, parameters, detect_output_range="output_range" not in overrides)
    return parameters


def _read_tensor_fields(path: Path, signature: Signature) -> dict[str, Any]:
    """Distinguishes the image from the mask by channel count, or by name where the graph leaves that dynamic."""
    inputs = signature.inputs
    if not 1 <= len(inputs) <= 2 or any(len(spec.shape) != 4 for spec in inputs.values()):
        shapes = {name: spec.shape for name, spec in inputs.items()}
        raise InvalidInputError(
            f"{path} has the inputs {shapes}. Expected an image (N, 3, H, W) and a mask (N, 1, H, W), "
            "or one input (N, 4, H, W)."
        )
    names = sorted(inputs, key=lambda name: (inputs[name].shape[1] == 1, "mask" in name.lower()))
    image = inputs[names[0]]
    return {
        "image_input": names[0],
        "mask_input": names[-1],
        "output": next(iter(signature.outputs)),
        "dtype": image.dtype,
        "tile_size": image.shape[2] if isinstance(image.shape[2], int) else DEFAULT_TILE_SIZE,
    }


def _check_test_tile(path: Path, parameters: OnnxParameters, detect_output_range: bool) -> None:
    """Runs the graph on a gradient with a square mask. With `detect_output_range`, updates `parameters`."""
    size = parameters.tile_size
    image = np.broadcast_to(np.linspace(0.6, 0.9, size, dtype=np.float32), (1, 3, size, size))
    mask = np.zeros((1, 1, size, size), np.float32)
    mask[..., 3 * size // 8 : 5 * size // 8, 3 * size // 8 : 5 * size // 8] = 1
    session = create_session(path)
    try:
        (output,) = session.run([parameters.output], parameters.encode_inputs(image, mask))
    except Exception as error:  # ONNX Runtime's exceptions have no other common base class
        raise InvalidInputError(f"{path} fails on a {size}×{size} tile: {error}") from error
    if output.shape != image.shape or not np.isfinite(output).all():
        raise InvalidInputError(f"{path} returns shape {output.shape} or NaN. Expected a finite {image.shape} image.")
    # Published LaMa exports return [0, 255] or [0, 1], with the same signature.
    if detect_output_range and output.max() > 8:
        parameters.output_range = (0, 255)
    # A graph that blends its prediction with the input copies the pixels that it reads as unmasked.
    is_masked = np.broadcast_to(mask > 0, image.shape)
    decoded, (black, white) = parameters.decode_output(output), parameters.input_range
    copies_masked_pixels = np.abs(np.median(decoded[is_masked]) - black / (black - white)) < 1e-3
    if copies_masked_pixels and np.median(np.abs(decoded - image)[~is_masked]) > 1e-2:
        unmasked_value, masked_value = parameters.mask_values
        raise InvalidInputError(
            f"{path} leaves the masked pixels unchanged, so its mask has the opposite polarity. "
            f"Pass --mask-values {masked_value:g} {unmasked_value:g}."
        )


def install_generator(directory: Path, name: str, path: Path, parameters: OnnxParameters) -> GeneratorEntry:
    graph_name = f"generator-{name}"
    repository = install_graph(directory, graph_name, path)
    content = repository.get_graph_entry(graph_name).version + parameters.model_dump_json()
    version = hashlib.sha256(content.encode()).hexdigest()[:12]
    entry = GeneratorEntry(adapter="onnx", graph=graph_name, version=version, parameters=parameters.model_dump())
    repository.manifest.generators[name] = entry
    write_document(directory / MANIFEST_NAME, repository.manifest)
    return entry
