"""The interface between models and the backends that execute their graphs."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple, Protocol, runtime_checkable

import numpy as np

from rigatino.context import RequestContext

type Tensors = dict[str, np.ndarray]


class GraphCall(NamedTuple):
    graph_name: str
    inputs: Tensors
    output_names: Sequence[str]


class Runtime(Protocol):
    max_concurrency: int  # calls in flight for one request

    @property
    def description(self) -> str: ...

    @property
    def batch_size(self) -> int:
        """The preferred number of tiles in one call."""

    def run(self, graph_name: str, inputs: Tensors, output_names: Sequence[str], context: RequestContext) -> Tensors:
        """Returns writable arrays. Raises UnavailableError if the graph's server fails, or DeadlineError."""

    def check_ready(self, graph_names: Sequence[str]) -> None:
        """Raises SetupError or UnavailableError unless every graph can run."""

    def uses_gpu(self, graph_name: str) -> bool:
        """A GPU is fastest with one input shape: it plans its kernels for each shape, and batches equal shapes."""


@runtime_checkable
class ChainingRuntime(Runtime, Protocol):
    """A runtime that can pass tensors from one graph to the next without a copy to the host."""

    def run_chain(self, first: GraphCall, second: GraphCall, links: Mapping[str, str]) -> tuple[Tensors, Tensors]:
        """Returns the outputs of each call. `links` maps further inputs of `second` to outputs of `first`'s graph.

        Both graphs must be on a GPU.
        """
