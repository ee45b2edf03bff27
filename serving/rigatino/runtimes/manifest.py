"""The schema of a model repository's manifest.json. The field names are its keys."""

from typing import Annotated, Any, Literal

from pydantic import BaseModel, Field, model_validator

type Precision = Literal["fp32", "fp16", "int8"]
type GraphFormat = Literal["onnx", "torchscript"]
type Version = Annotated[str, Field(pattern="^[0-9a-f]{12}$")]  # a prefix of the weights' SHA-256
type GraphName = Annotated[str, Field(pattern="^[a-z0-9][a-z0-9_-]*$")]  # also the name of a directory


class GraphEntry(BaseModel):
    version: Version
    precisions: list[Precision] = Field(min_length=1)


class GeneratorEntry(BaseModel):
    adapter: str  # a key of `rigatino.models.registry.ADAPTERS`
    graph: GraphName
    version: Version  # the key of its calibration
    parameters: dict[str, Any] = {}  # defined by the adapter


class Manifest(BaseModel):
    format_version: Literal[2] = 2
    model_version: Version
    graph_format: GraphFormat
    graphs: dict[GraphName, GraphEntry]
    generators: dict[str, GeneratorEntry]

    @model_validator(mode="before")
    @classmethod
    def _migrate_format_1(cls, fields: Any) -> Any:
        """Format 1 has three graphs, with one version and one list of precisions."""
        if not isinstance(fields, dict) or fields.get("format_version", 1) != 1 or "graphs" in fields:
            return fields
        version = fields.get("model_version")
        graph = {"version": version, "precisions": fields.get("precisions")}
        return fields | {
            "format_version": 2,
            "graphs": dict.fromkeys(("generator", "refiner", "denoiser"), graph),
            "generators": {
                "small": {"adapter": "feedback", "graph": "generator", "version": version},
                "diffusion": {"adapter": "diffusion", "graph": "denoiser", "version": version},
            },
        }
