"""The arguments that `rigatino inpaint` and `rigatino mask` share."""

import argparse
import threading
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

import rigatino
from rigatino.arguments import add_model_flags, get_model_arguments
from rigatino.cli.startup import suspend_garbage_collection
from rigatino.errors import InvalidInputError, RigatinoError
from rigatino.schemas.options import FILE_FIELDS, Options

if TYPE_CHECKING:
    from rigatino.runtimes.base import Runtime


def add_request_arguments(parser: argparse.ArgumentParser, option_names: Collection[str]) -> None:
    parser.add_argument("image", type=Path, metavar="IMAGE", help="an image, or a directory of images")
    parser.add_argument("mask", type=Path, nargs="?", metavar="MASK", help="a mask, or a directory of masks")
    parser.add_argument("-o", "--out", dest="output", type=Path, required=True, help="the output file or directory")
    parser.add_argument("--url", help="send the request to this server, with the key in RIGATINO_API_KEY")
    parser.add_argument("--protect", type=Path, help="a mask, or a directory of masks, of pixels that are never filled")
    add_model_flags(parser, Options, exclude=Options.model_fields.keys() - option_names)


def parse_request(arguments: argparse.Namespace) -> tuple[dict[str, Path], Options]:
    """Returns the input paths by field name, and the options."""
    options = Options.parse(get_model_arguments(arguments, Options))
    paths = {name: path for name in FILE_FIELDS if (path := getattr(arguments, name, None))}
    for name, path in paths.items():
        if not path.exists():
            raise InvalidInputError(f"The {name} {path} does not exist.")
    return paths, options


def create_backend(
    arguments: argparse.Namespace, fill_options: Options | None = None
) -> rigatino.Client | rigatino.Inpainter:
    """With `fill_options`, the graphs that they select start loading."""
    with suspend_garbage_collection():
        settings = rigatino.Settings.load()  # also warns about a misspelled RIGATINO_API_KEY
        if arguments.url:
            return rigatino.Client(arguments.url, jobs=getattr(arguments, "jobs", None))
        runtime = _preload_graphs(settings, fill_options) if fill_options and not settings.triton_url else None
        return rigatino.Inpainter(settings, runtime=runtime)


def _preload_graphs(settings: rigatino.Settings, options: Options) -> Runtime:
    """Creating a session releases the GIL, so it overlaps with importing the pipeline and decoding the input."""
    from rigatino.models import refiner
    from rigatino.models.registry import ModelRegistry
    from rigatino.runtimes import create_runtime
    from rigatino.runtimes.repository import Repository

    repository = Repository.open(settings.model_repository)
    runtime = create_runtime(repository, settings)
    graph_names = list(ModelRegistry(repository, runtime).select_model(options).spec.graph_names)
    if options.mode == "refined":
        graph_names.append(refiner.GRAPH_NAME)

    def load_graphs() -> None:
        with suppress(RigatinoError):  # the request raises it again
            runtime.check_ready(graph_names)

    threading.Thread(target=load_graphs).start()
    return runtime
