import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from tests.helpers.job_servers import submit_job
from tests.helpers.processes import start_server, wait_until


@pytest.fixture
def collector():
    """Yields the URL of an OTLP receiver and the list of spans that it has received."""
    spans = []

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            request = ExportTraceServiceRequest.FromString(self.rfile.read(int(self.headers["Content-Length"])))
            spans.extend(
                span for batch in request.resource_spans for scope in batch.scope_spans for span in scope.spans
            )
            self.send_response(200)
            self.end_headers()

    with HTTPServer(("127.0.0.1", 0), Handler) as receiver:
        threading.Thread(target=receiver.serve_forever).start()
        yield f"http://127.0.0.1:{receiver.server_port}", spans
        receiver.shutdown()


def test_requests_and_jobs_continue_the_trace_of_their_caller(collector, tmp_path):
    url, spans = collector
    request_trace, job_trace = "1" * 32, "2" * 32

    def get_span_names(trace_id):
        return {span.name for span in spans if span.trace_id.hex() == trace_id}

    environment = {"OTEL_EXPORTER_OTLP_ENDPOINT": url, "OTEL_BSP_SCHEDULE_DELAY": "100"}
    with start_server(tmp_path, environment=environment) as server:
        server.post(headers={"traceparent": f"00-{request_trace}-{'3' * 16}-01"})
        submit_job(server, {"traceparent": f"00-{job_trace}-{'3' * 16}-01"})
        wait_until(lambda: "job" in get_span_names(job_trace))
    assert get_span_names(request_trace) >= {"POST /inpaint", "decode", "propose", "encode"}
    assert get_span_names(job_trace) >= {"POST /inpaint", "job", "decode", "propose", "encode"}
    assert {span.trace_id.hex() for span in spans} == {request_trace, job_trace}
