"""Adds ONNX files that were exported elsewhere to a model repository."""

import hashlib
import shutil
from pathlib import Path

import onnx

from rigatino.errors import InvalidInputError
from rigatino.models.signatures import Signature, TensorSpec
from rigatino.runtimes.manifest import GraphEntry
from rigatino.runtimes.onnx_runtime import create_session
from rigatino.runtimes.repository import BUNDLED_REPOSITORY, MANIFEST_NAME, Repository
from rigatino.storage import write_atomically, write_document
from rigatino_export.triton_config import write_triton_configs


def read_signature(onnx_path: Path) -> Signature:
    """Returns the tensors' complete shapes, including the batch axis. Raises SetupError if the file does not load."""
    session = create_session(onnx_path)
    sides = []
    for tensors in (session.get_inputs(), session.get_outputs()):
        specs = {}
        for tensor in tensors:
            dtype = tensor.type.removeprefix("tensor(").removesuffix(")")
            shape = tuple(size if isinstance(size, int) else "dynamic" for size in tensor.shape)
            specs[tensor.name] = TensorSpec("float32" if dtype == "float" else dtype, shape)
        sides.append(specs)
    return Signature(*sides)


def install_graph(repository_directory: Path, graph_name: str, onnx_path: Path) -> Repository:
    """Installs a graph with its external data embedded. A new repository starts as a copy of the bundled one."""
    signature, content = read_signature(onnx_path), onnx.load(onnx_path).SerializeToString()
    if not (repository_directory / MANIFEST_NAME).exists():
        shutil.copytree(BUNDLED_REPOSITORY, repository_directory, dirs_exist_ok=True, copy_function=shutil.copyfile)
    repository = Repository.open(repository_directory)
    if repository.manifest.graph_format != "onnx":
        raise InvalidInputError(f"{repository_directory} holds TorchScript. Choose a repository of ONNX graphs.")
    version = hashlib.sha256(content).hexdigest()[:12]
    repository.manifest.graphs[graph_name] = GraphEntry(version=version, precisions=["fp32"])
    write_atomically(repository.get_graph_path(graph_name), content)
    write_triton_configs(repository, graph_name, signature, is_batched=False)
    write_document(repository_directory / MANIFEST_NAME, repository.manifest)
    return repository
