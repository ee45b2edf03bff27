"""Parses the command line. Only the selected subcommand's module is imported."""

import argparse
import sys
from collections.abc import Sequence
from importlib import import_module
from types import ModuleType

from rigatino.cli.startup import limit_blas_threads, shorten_startup, suspend_garbage_collection
from rigatino.errors import RigatinoError, SetupError

# A subcommand without a module in this package is an entry point of the group "rigatino.commands".
_BUILTIN_COMMANDS = {
    "serve": "run the HTTP service",
    "inpaint": "inpaint an image, or a directory of images",
    "mask": "write the mask that a request would fill, without filling it",
    "worker": "run the asynchronous jobs of a shared database",
}
_PLUGIN_COMMANDS = {
    "train": "train or fine-tune a network on a directory of images",
    "export": "write checkpoints as a model repository",
    "install-sam": "download SAM 2.1 and add it to the model repository, for select_points and select_box",
    "add-model": "add a LaMa or MI-GAN ONNX file to a model repository",
    "benchmark": "time the graphs on this machine's GPU or CPU, and check fp16 against fp32",
    "calibrate": "fit the uncertainty map on held-out images",
    "evaluate": "measure fills and uncertainty against ground truth",
}


def main(argv: Sequence[str] | None = None) -> int:
    """Returns the exit status: 0 on success, 1 on failure and 2 for an invalid command line."""
    if argv is None and sys.argv[1:2] and sys.argv[1] in _BUILTIN_COMMANDS:
        limit_blas_threads()
        if sys.argv[1] in ("inpaint", "mask"):
            shorten_startup()
    argv = _normalize_invert_mask(sys.argv[1:] if argv is None else argv)
    parser = argparse.ArgumentParser(prog="rigatino", description="Inpainting with calibrated per-pixel uncertainty.")
    parser.add_argument("--version", action="version", version=_get_version() if "--version" in argv else "")
    subparsers = parser.add_subparsers(dest="command", required=True)
    try:
        for name, summary in (_BUILTIN_COMMANDS | _PLUGIN_COMMANDS).items():
            subparser = subparsers.add_parser(name, help=summary, description=summary[0].upper() + summary[1:] + ".")
            if name in argv[:1]:
                command = _load_command(name)
                command.add_arguments(subparser)
        arguments = parser.parse_args(argv)
        return command.run(arguments) or 0
    except RigatinoError as error:
        print(f"rigatino: {error}", file=sys.stderr)
    except OSError as error:
        message = f"{error.filename}: {error.strerror}." if error.filename else error
        print(f"rigatino: {message}", file=sys.stderr)
    except KeyboardInterrupt:
        return 130
    return 1


def _normalize_invert_mask(argv: Sequence[str]) -> list[str]:
    """Accepts `--invert-mask true|false`, the spelling of the error messages, for a flag that takes no value."""
    normalized: list[str] = []
    for argument in argv:
        for token in argument.split("=") if argument.startswith("--invert-mask=") else [argument]:
            if normalized[-1:] != ["--invert-mask"] or token not in ("true", "false"):
                normalized.append(token)
            elif token == "false":
                normalized[-1] = "--no-invert-mask"
    return normalized


def _get_version() -> str:
    from importlib.metadata import version

    return f"rigatino {version('rigatino')}"


def _load_command(name: str) -> ModuleType:
    """Returns a module that defines `add_arguments(parser)` and `run(arguments)`."""
    if name in _BUILTIN_COMMANDS:
        with suspend_garbage_collection():
            return import_module(f"rigatino.cli.{name}")
    from importlib.metadata import entry_points

    try:
        return entry_points(group="rigatino.commands")[name].load()
    except ModuleNotFoundError as error:
        raise SetupError(
            f"`rigatino {name}` requires the `train` extra ({error.name} is missing). "
            "In Rigatino's checkout, run: uv pip install '.[train]'"
        ) from error
