"""A gRPC client for Triton Inference Server, which tolerates faulty replicas."""

import queue
import re
import time
from collections import defaultdict, deque
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from rigatino.context import RequestContext
from rigatino.errors import SetupError, UnavailableError
from rigatino.runtimes.base import Tensors
from rigatino.runtimes.repository import Repository

try:
    import grpc
    from tritonclient.grpc import model_config_pb2, service_pb2, service_pb2_grpc
    from tritonclient.utils import np_to_triton_dtype, triton_to_np_dtype
except ImportError as error:
    raise SetupError("Triton requires the `triton` extra: pip install '.[triton]' in Rigatino's checkout.") from error

# Concurrent calls share one round-robin order, so a retry can reach the same faulty replica again.
MAX_ATTEMPTS = 20
PROBE_COUNT, PROBE_TIMEOUT_SECONDS = 8, 2
RECONNECT_INTERVAL_SECONDS = 2
# A call without a response is hedged: sent again after a multiple of the slowest recent call's duration.
HEDGE_DELAY_FACTOR, MIN_HEDGE_DELAY_SECONDS, HEDGE_BACKOFF = 3, 1, 1.2
_PERMANENT_STATUSES = (grpc.StatusCode.INVALID_ARGUMENT, grpc.StatusCode.UNIMPLEMENTED)
_CHANNEL_OPTIONS = [
    ("grpc.max_send_message_length", -1),
    ("grpc.max_receive_message_length", -1),
    ("grpc.enable_http_proxy", 0),
    # The default policy uses only the first address that the name resolves to.
    ("grpc.lb_policy_name", "round_robin"),
    ("grpc.dns_min_time_between_resolutions_ms", 1000),
    ("grpc.initial_reconnect_backoff_ms", 200),
    ("grpc.max_reconnect_backoff_ms", 1000),
    ("grpc.min_reconnect_backoff_ms", 3000),  # the connection timeout
    # Disconnects a hung replica within 9 s. Triton needs --grpc-http2-min-recv-ping-interval-without-data=5000.
    ("grpc.keepalive_time_ms", 6000),
    ("grpc.keepalive_timeout_ms", 3000),
    ("grpc.http2.ping_timeout_ms", 3000),
    ("grpc.http2.max_pings_without_data", 0),
]


class TritonRuntime:
    # Small calls distribute evenly over replicas, and Triton's dynamic batcher merges them.
    batch_size = 4
    max_concurrency = 4

    def __init__(self, repository: Repository, url: str, timeout_seconds: float) -> None:
        self.description = f"Triton at {url}"
        self._repository, self._url, self._timeout_seconds = repository, url, timeout_seconds
        self._recent_durations: dict[str, deque[float]] = defaultdict(lambda: deque([1.0], maxlen=16))
        self._uses_gpu: dict[str, bool] = {}
        self._connect()

    def _connect(self) -> None:
        self._stub = service_pb2_grpc.GRPCInferenceServiceStub(grpc.insecure_channel(self._url, _CHANNEL_OPTIONS))
        self._connected_at = time.monotonic()

    def run(self, graph_name: str, inputs: Tensors, output_names: Sequence[str], context: RequestContext) -> Tensors:
        version = self._repository.get_triton_version(graph_name)
        request = service_pb2.ModelInferRequest(model_name=graph_name, model_version=version)
        for name, array in inputs.items():
            request.inputs.add(name=name, datatype=np_to_triton_dtype(array.dtype), shape=array.shape)
            request.raw_input_contents.append(array.tobytes())
        response = self._infer(request, context)
        outputs = {}
        for tensor, content in zip(response.outputs, response.raw_output_contents, strict=True):
            array = np.frombuffer(bytearray(content), triton_to_np_dtype(tensor.datatype)).reshape(tensor.shape)
            # The PyTorch backend appends the output's index: `fill__0`.
            outputs[re.sub(r"__\d+$", "", tensor.name)] = array
        if missing_names := set(output_names) - outputs.keys():
            raise UnavailableError(f"The model server's {graph_name} has no output {', '.join(sorted(missing_names))}.")
        return {name: outputs[name] for name in output_names}

    def _infer(self, request: Any, context: RequestContext) -> Any:
        """Returns the first successful response. Retries failed calls, and hedges slow ones."""
        deadline = time.monotonic() + min(self._timeout_seconds, context.remaining_seconds)
        durations = self._recent_durations[request.model_name]
        hedge_delay: float = max(MIN_HEDGE_DELAY_SECONDS, HEDGE_DELAY_FACTOR * max(durations.copy()))
        completed: queue.SimpleQueue[Any] = queue.SimpleQueue()
        start_times: dict[Any, float] = {}
        status, failure_count = grpc.StatusCode.DEADLINE_EXCEEDED, 0

        def report_completion(call: Any) -> None:
            if not call.cancelled():
                completed.put(call)

        def cancel_hedges() -> None:
            # The oldest call stays open, because gRPC sends keepalive pings only during a call.
            for call in [call for call in start_times if not call.done()][1:]:
                call.cancel()

        try:
            while failure_count < MAX_ATTEMPTS and (timeout := deadline - time.monotonic()) > 0:
                # With one hedge at a time, an overloaded Triton drops it from its queue before it runs.
                cancel_hedges()
                call = self._stub.ModelInfer.future(request, timeout=timeout)
                start_times[call] = time.monotonic()
                call.add_done_callback(report_completion)
                try:
                    call = completed.get(timeout=hedge_delay)
                except queue.Empty:
                    hedge_delay *= HEDGE_BACKOFF
                else:
                    if (status := call.code()) == grpc.StatusCode.OK:
                        durations.append(time.monotonic() - start_times[call])
                        return call.result()
                    if status in _PERMANENT_STATUSES:
                        break
                    failure_count += 1
                    time.sleep(0.001 * failure_count)
                context.raise_if_stopped()
        finally:
            cancel_hedges()
        context.raise_if_stopped()
        self.check_ready([request.model_name])
        raise UnavailableError(f"The model server failed ({status.name}). Try again shortly.")

    def check_ready(self, graph_names: Sequence[str]) -> None:
        for name in graph_names:
            version = self._repository.get_triton_version(name)
            request = service_pb2.ModelReadyRequest(name=name, version=version)
            if not any(response.ready for response in self._probe_replicas(self._stub.ModelReady, request)):
                raise UnavailableError(
                    f"The model server does not serve {name} version {version} (model {self._repository.version}), "
                    "which this service is calibrated for. Add that version to its repository."
                )

    def uses_gpu(self, graph_name: str) -> bool:
        if graph_name not in self._uses_gpu:
            request = service_pb2.ModelConfigRequest(name=graph_name)
            response = next(self._probe_replicas(self._stub.ModelConfig, request), None)
            if response is None:
                return False
            kinds = [group.kind for group in response.config.instance_group]
            self._uses_gpu[graph_name] = model_config_pb2.ModelInstanceGroup.KIND_GPU in kinds
        return self._uses_gpu[graph_name]

    def _probe_replicas(self, method: Any, request: Any) -> Iterator[Any]:
        """Yields the responses to concurrent calls as they arrive. Raises UnavailableError if no replica responds."""
        completed: queue.SimpleQueue[Any] = queue.SimpleQueue()
        for _ in range(PROBE_COUNT):
            method.future(request, timeout=PROBE_TIMEOUT_SECONDS).add_done_callback(completed.put)
        statuses = set()
        for _ in range(PROBE_COUNT):
            call = completed.get()
            statuses.add(call.code())
            if call.code() == grpc.StatusCode.OK:
                yield call.result()
        if statuses <= {grpc.StatusCode.UNAVAILABLE, grpc.StatusCode.DEADLINE_EXCEEDED}:
            # After a failed name lookup, a channel's resolver backs off for up to 120 s. A new channel does not.
            if time.monotonic() - self._connected_at > RECONNECT_INTERVAL_SECONDS:
                self._connect()
            raise UnavailableError("The model server cannot be reached. Try again shortly.")
