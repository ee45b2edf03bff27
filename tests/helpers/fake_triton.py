"""An in-process gRPC server with Triton's protocol, for faults and backends that the local Triton lacks."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import grpc
import numpy as np
from tritonclient.grpc import model_config_pb2, service_pb2, service_pb2_grpc
from tritonclient.utils import np_to_triton_dtype, triton_to_np_dtype


class FakeTriton(service_pb2_grpc.GRPCInferenceServiceServicer):
    """`infer(graph_name, inputs, grpc_context)` returns the outputs by name."""

    def __init__(self, infer, is_ready=True, kind=model_config_pb2.ModelInstanceGroup.KIND_CPU):
        self.infer, self.is_ready, self.kind = infer, is_ready, kind

    def ModelReady(self, request, context):
        return service_pb2.ModelReadyResponse(ready=self.is_ready)

    def ModelConfig(self, request, context):
        return service_pb2.ModelConfigResponse(config={"instance_group": [{"kind": self.kind}]})

    def ModelInfer(self, request, context):
        inputs = {
            tensor.name: np.frombuffer(bytearray(content), triton_to_np_dtype(tensor.datatype)).reshape(tensor.shape)
            for tensor, content in zip(request.inputs, request.raw_input_contents, strict=True)
        }
        response = service_pb2.ModelInferResponse()
        for name, array in self.infer(request.model_name, inputs, context).items():
            response.outputs.add(name=name, datatype=np_to_triton_dtype(array.dtype), shape=array.shape)
            response.raw_output_contents.append(array.tobytes())
        return response


@contextmanager
def start_fake_tritons(*servicers):
    """Yields a RIGATINO_TRITON_URL with one loopback address for each servicer."""
    servers, addresses = [], []
    for servicer in servicers:
        server = grpc.server(ThreadPoolExecutor(32), options=[("grpc.max_receive_message_length", -1)])
        service_pb2_grpc.add_GRPCInferenceServiceServicer_to_server(servicer, server)
        addresses.append(f"127.0.0.1:{server.add_insecure_port('127.0.0.1:0')}")
        server.start()
        servers.append(server)
    try:
        yield f"ipv4:{','.join(addresses)}"
    finally:
        for server in servers:
            server.stop(0).wait()
