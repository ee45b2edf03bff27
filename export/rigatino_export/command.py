"""`rigatino export`."""

import argparse
from pathlib import Path

from rigatino.runtimes.manifest import Precision
from rigatino.runtimes.repository import Repository
from rigatino_export.repository_writer import NETWORK_NAMES, export_repository
from rigatino_training.checkpoints import get_pretrained_path


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("-o", "--out", type=Path, required=True, help="the model repository to create or update")
    for name in NETWORK_NAMES:
        condition = ", unless --generator is given" if name == "generator_large" else ""
        help_text = f"a checkpoint, or `shipped` (the default{condition})"
        parser.add_argument(f"--{name.replace('_', '-')}", metavar="CHECKPOINT", help=help_text)
    parser.add_argument("--format", choices=("onnx", "torchscript"), default="onnx", help="(default: onnx)")
    parser.add_argument("--precision", choices=("fp32", "fp16"), help="write only this precision (default: both)")
    parser.add_argument(
        "--int8",
        action=argparse.BooleanOptionalAction,
        help="also write int8 graphs, which x86-64 CPUs then use (default: only for the bundled weights)",
    )
    parser.add_argument("--sam", action="store_true", help="also download and export SAM 2, for select_points")
    parser.add_argument("--retrace", action="store_true", help="trace every network; reuse no bundled ONNX graph")


def run(arguments: argparse.Namespace) -> None:
    sources = dict.fromkeys(Repository.open().manifest.graphs.keys() & NETWORK_NAMES.keys(), "shipped")
    if arguments.generator not in (None, "shipped"):
        # Otherwise model=auto would fill thick masks with the bundled generator instead of the user's.
        sources.pop("generator_large", None)
    sources |= {name: source for name in NETWORK_NAMES if (source := getattr(arguments, name))}
    paths = {name: get_pretrained_path(name) if text == "shipped" else Path(text) for name, text in sources.items()}
    precisions: list[Precision] = [arguments.precision] if arguments.precision else ["fp32", "fp16"]
    quantize = arguments.int8
    if quantize is None:
        # The loss from int8 is measured only for the bundled weights.
        is_bundled = all(text == "shipped" for name, text in sources.items() if name != "detector")
        quantize = is_bundled and arguments.format == "onnx" and not arguments.precision
    differences = export_repository(paths, arguments.out, arguments.format, precisions, arguments.retrace, quantize)
    for path, difference in differences.items():
        print(f"{path}: within {difference:.1e} of eager torch")
    if arguments.sam:
        from rigatino_export.sam import install_sam

        install_sam(arguments.out)
    print(f"Model {Repository.open(arguments.out).version}. Serve it with RIGATINO_MODEL_REPOSITORY={arguments.out}")
