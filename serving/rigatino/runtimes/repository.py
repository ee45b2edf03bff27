"""A model repository in Triton's layout, with a manifest that selects the version to serve."""

from dataclasses import dataclass
from pathlib import Path
from typing import Self

from rigatino.errors import SetupError
from rigatino.runtimes.manifest import GraphEntry, Manifest, Precision
from rigatino.storage import read_document

MANIFEST_NAME = "manifest.json"
_PACKAGE_DIRECTORY = Path(__file__).parents[1]
# A wheel has the repository inside the package, and a checkout has it at its root.
BUNDLED_REPOSITORY = _PACKAGE_DIRECTORY / "model_repository"
if not BUNDLED_REPOSITORY.is_dir():
    BUNDLED_REPOSITORY = _PACKAGE_DIRECTORY.parents[1] / "model_repository"


@dataclass(frozen=True)
class Repository:
    directory: Path
    manifest: Manifest

    @classmethod
    def open(cls, directory: Path | None = None) -> Self:
        """Opens `directory`, or the bundled repository. Raises SetupError if its manifest is unusable."""
        directory = directory or BUNDLED_REPOSITORY
        return cls(directory, read_document(directory / MANIFEST_NAME, Manifest, "`rigatino export`"))

    @property
    def version(self) -> str:
        return self.manifest.model_version

    @property
    def calibration_path(self) -> Path:
        return self.directory / f"calibration-{self.version}.json"

    def has_graph(self, graph_name: str) -> bool:
        return graph_name in self.manifest.graphs

    def get_graph_entry(self, graph_name: str) -> GraphEntry:
        if not self.has_graph(graph_name):
            raise SetupError(f"{self.directory / MANIFEST_NAME} lists no graph named '{graph_name}'.")
        return self.manifest.graphs[graph_name]

    def get_triton_version(self, graph_name: str) -> str:
        """Triton requires an integer as the name of a version directory."""
        return str(int(self.get_graph_entry(graph_name).version[:8], 16))

    def get_version_directory(self, graph_name: str) -> Path:
        return self.directory / graph_name / self.get_triton_version(graph_name)

    def get_graph_path(self, graph_name: str, precision: Precision = "fp32") -> Path:
        """Returns the file in `precision`, or in the first of the manifest's precisions if there is none."""
        precisions = self.get_graph_entry(graph_name).precisions
        if precision not in precisions:
            precision = precisions[0]
        stem = "model" if precision == "fp32" else f"model.{precision}"
        suffix = "onnx" if self.manifest.graph_format == "onnx" else "pt"
        return self.get_version_directory(graph_name) / f"{stem}.{suffix}"

    def get_checkpoint_path(self, graph_name: str) -> Path:
        """The ONNX graphs that `rigatino export` writes read their weights from this file."""
        return self.get_version_directory(graph_name) / "weights.safetensors"
