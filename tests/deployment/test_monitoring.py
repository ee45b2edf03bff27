import json
import shutil
from pathlib import Path

import httpx
import yaml

from tests.helpers.processes import (
    ROOT,
    find_executable,
    find_free_port,
    run_command,
    start_process,
    start_server,
    start_triton,
    wait_until,
)

MONITORING_DIRECTORY = ROOT / "k8s/components/monitoring"
INSTALL_HINT = "install Debian's prometheus package"


def start_prometheus(directory, address, targets):
    scrape_config = {"job_name": "rigatino", "scrape_interval": "1s", "static_configs": [{"targets": targets}]}
    (directory / "prometheus.yaml").write_text(yaml.dump({"scrape_configs": [scrape_config]}))
    return start_process(
        find_executable("prometheus", INSTALL_HINT),
        f"--config.file={directory}/prometheus.yaml",
        f"--storage.tsdb.path={directory}/data",
        f"--web.listen-address={address}",
        log_path=directory / "prometheus.log",
        ready_url=f"http://{address}/-/ready",
    )


def test_alerts_fire_only_for_faults(tmp_path):
    rules = yaml.safe_load((MONITORING_DIRECTORY / "alerts.yaml").read_text())["spec"]
    (tmp_path / "rules.yaml").write_text(yaml.dump(rules))
    cases_path = shutil.copy(Path(__file__).with_name("alert_cases.yaml"), tmp_path)
    assert "SUCCESS" in run_command(find_executable("promtool", INSTALL_HINT), "test", "rules", cases_path)


def test_every_dashboard_query_returns_data(tmp_path):
    panels = json.loads((MONITORING_DIRECTORY / "dashboard.json").read_text())["panels"]
    queries = [target["expr"].replace("$__rate_interval", "1m") for panel in panels for target in panel["targets"]]
    address = f"127.0.0.1:{find_free_port()}"

    def has_data(query):
        series = httpx.get(f"http://{address}/api/v1/query", params={"query": query}).json()["data"]["result"]
        return any(entry["value"][1] != "NaN" for entry in series)

    def send_traffic_and_check_queries():
        assert server.post().status_code == 200
        assert server.post(b"not an image").status_code == 415
        return all(map(has_data, queries))

    with start_triton(tmp_path) as triton, start_server(tmp_path, triton_url=triton.grpc_address) as server:
        targets = [server.url.removeprefix("http://"), f"127.0.0.1:{triton.metrics_port}"]
        with start_prometheus(tmp_path, address, targets):
            wait_until(send_traffic_and_check_queries, timeout_seconds=60)
