"""`rigatino install-sam`: downloads SAM 2.1 and exports it to ONNX, for `select_points` and `select_box`."""

import argparse
import tempfile
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn
from transformers import Sam2Model

from rigatino.errors import SetupError
from rigatino.masks.segmentation import DECODER_GRAPH, EMBEDDING_NAMES, ENCODER_GRAPH, INPUT_SIDE
from rigatino.runtimes.onnx_runtime import create_session
from rigatino.runtimes.repository import BUNDLED_REPOSITORY
from rigatino.settings import Settings
from rigatino_export.installation import install_graph
from rigatino_export.onnx_export import IR_VERSION, OPSET_VERSION

DEFAULT_MODEL = "facebook/sam2.1-hiera-tiny"
_MAX_RELATIVE_ERROR = 1e-2


class _Encoder(nn.Module):
    def __init__(self, model: Sam2Model) -> None:
        super().__init__()
        self.model = model

    def forward(self, image: Tensor) -> tuple[Tensor, ...]:
        """`image` is (1, 3, INPUT_SIDE, INPUT_SIDE) RGB in [0, 1]; the model expects ImageNet's normalization."""
        mean, std = image.new_tensor([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]])[..., None, None]
        return tuple(self.model.get_image_embeddings((image - mean) / std))


class _Decoder(nn.Module):
    def __init__(self, model: nn.Module) -> None:
        super().__init__()
        self.model = model

    def forward(
        self, fine: Tensor, medium: Tensor, coarse: Tensor, points: Tensor, labels: Tensor
    ) -> tuple[Tensor, ...]:
        """Return (1, 4, 256, 256) logits and (1, 4) predicted IoUs: the single mask, then the three candidates."""
        output = self.model(
            image_embeddings=[fine, medium, coarse],
            input_points=points[None],
            input_labels=labels[None],
            multimask_output=False,
        )
        return output.pred_masks.reshape(1, 4, 256, 256), output.iou_scores.reshape(1, 4)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "-o", "--output", type=Path, help="the model repository to extend (default: the one that requests use)"
    )
    parser.add_argument("--model", default=DEFAULT_MODEL, help="a SAM 2 model on Hugging Face, or its directory")


def run(arguments: argparse.Namespace) -> None:
    active_directory = Settings.load().model_repository or BUNDLED_REPOSITORY
    directory = arguments.output or active_directory
    install_sam(directory, arguments.model)
    print(f"Installed {arguments.model} in {directory}. Restart any running server.")
    if directory.resolve() != active_directory.resolve():
        print(f"To use it, set RIGATINO_MODEL_REPOSITORY={directory}")


def install_sam(repository_directory: Path, model_name: str = DEFAULT_MODEL) -> None:
    """Download `model_name`, and add its encoder and decoder to the repository. Raises SetupError."""
    try:
        model = Sam2Model.from_pretrained(model_name, attn_implementation="eager").eval()
    except (OSError, ValueError) as error:
        raise SetupError(f"Cannot load {model_name}: {error}") from error
    model.requires_grad_(False)
    # The public interface returns one mask or the other three, and two calls would double a click's time.
    model.mask_decoder.dynamic_multimask_via_stability = True
    vars(model.mask_decoder)["_dynamic_multimask_via_stability"] = lambda logits, scores: (logits, scores)
    with tempfile.TemporaryDirectory() as temporary_directory:
        encoder_path, decoder_path = (
            Path(temporary_directory, "encoder.onnx"),
            Path(temporary_directory, "decoder.onnx"),
        )
        image = torch.rand(1, 3, INPUT_SIDE, INPUT_SIDE, generator=torch.Generator().manual_seed(0))
        embeddings = _export_graph(_Encoder(model), {"image": image}, EMBEDDING_NAMES, encoder_path)
        inputs = dict(zip(EMBEDDING_NAMES, embeddings, strict=True))
        inputs["points"] = torch.tensor([[[200.0, 300.0], [700.0, 800.0], [450.0, 500.0]]])
        inputs["labels"] = torch.tensor([[2, 3, 1]], dtype=torch.int32)
        _export_graph(_Decoder(model), inputs, ("logits", "scores"), decoder_path)
        install_graph(repository_directory, ENCODER_GRAPH, encoder_path)
        install_graph(repository_directory, DECODER_GRAPH, decoder_path)


def _export_graph(
    module: nn.Module, inputs: dict[str, Tensor], output_names: tuple[str, ...], path: Path
) -> list[Tensor]:
    """Write `module` to `path`, check the file against PyTorch, and return the outputs for `inputs`."""
    point_count = torch.export.Dim.DYNAMIC
    program = torch.onnx.export(
        module.eval(),
        tuple(inputs.values()),
        input_names=list(inputs),
        output_names=list(output_names),
        dynamic_shapes=tuple({1: point_count} if name in ("points", "labels") else None for name in inputs),
        opset_version=OPSET_VERSION,
        verbose=False,
    )
    assert program is not None
    program.model.ir_version = IR_VERSION
    program.save(path, external_data=False)
    with torch.no_grad():
        expected_outputs = [output.contiguous() for output in module(*inputs.values())]
    actual_outputs = create_session(path).run(output_names, {name: value.numpy() for name, value in inputs.items()})
    for name, actual, expected in zip(output_names, actual_outputs, expected_outputs, strict=True):
        error = np.abs(actual - expected.numpy()).max() / float(expected.abs().max())
        if not error <= _MAX_RELATIVE_ERROR:
            raise SetupError(f"SAM's exported output '{name}' has a relative error of {error:.2g} against PyTorch.")
    return expected_outputs
