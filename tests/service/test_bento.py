"""`bentoml build` and `bentoml serve`."""

import json
import sys

import httpx

from tests.helpers.images import create_box_mask, create_photo, encode_image
from tests.helpers.job_servers import get_job, submit_job, wait_for_job
from tests.helpers.processes import ROOT, Server, create_environment, find_free_port, run_command, start_process

BENTOML = (sys.executable, "-m", "bentoml")
KEY = {"Authorization": "Bearer secret"}


def test_a_built_bento_serves_its_own_source_and_models(tmp_path, inpainter):
    environment = create_environment(api_key="secret", job_directory=tmp_path / "jobs")
    environment |= {"BENTOML_HOME": str(tmp_path / "bentoml"), "BENTOML_DO_NOT_TRACK": "True"}
    run_command(*BENTOML, "build", "--version=test", cwd=ROOT, env=environment)
    bento = tmp_path / "bentoml/bentos/rigatino/test"
    assert (bento / "env/python/requirements.txt").read_text().splitlines()[0] == "."
    assert not any((bento / "src" / name).exists() for name in (".venv", ".tools", "tests"))
    # The marker shows which copy is served.
    (bento / "src/serving/rigatino/service/static/marker.txt").write_text("from the Bento")
    manifest = json.loads((bento / "src/model_repository/manifest.json").read_text())
    assert manifest == json.loads((ROOT / "model_repository/manifest.json").read_text())

    port = find_free_port()
    url, log_path = f"http://127.0.0.1:{port}", tmp_path / "bento.log"
    command = [*BENTOML, "serve", "rigatino:test", "--host=127.0.0.1", f"--port={port}"]
    with start_process(
        *command, log_path=log_path, ready_url=f"{url}/readyz", env=environment, cwd=tmp_path
    ) as process:
        server = Server(url, process, log_path)
        assert httpx.get(f"{url}/static/marker.txt").text == "from the Bento"
        assert "Content-Security-Policy" in httpx.get(url).headers
        assert server.post().status_code == 401
        headers = KEY | {"Accept": "image/*"}
        expected = inpainter.inpaint(encode_image(create_photo()), encode_image(create_box_mask())).image
        assert server.post(headers=headers).content == expected
        path = submit_job(server, KEY)
        assert wait_for_job(server, path, KEY)["status"] == "succeeded"
        assert get_job(server, f"{path}/result", headers).content == expected
        assert server.get_metric('rigatino_requests_total{status="401"}') == 1
