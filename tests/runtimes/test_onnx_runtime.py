import os
import shutil
import sys

import pytest

import rigatino
from rigatino.runtimes.onnx_runtime import OnnxRuntime, has_cuda_provider
from rigatino.runtimes.repository import Repository
from tests.helpers.images import create_box_mask, create_photo, encode_image
from tests.helpers.processes import RIGATINO_COMMAND, run_command
from tests.helpers.repositories import RELEASED_REPOSITORY

ENTRY_POINTS = {
    "command line": [*RIGATINO_COMMAND, "inpaint", "image.png", "mask.png", "-o", "result.png"],
    "python": [sys.executable, "-c", "import rigatino; rigatino.inpaint('image.png', 'mask.png', texture=0)"],
    "export package": [
        sys.executable,
        "-c",
        "from rigatino_export.installation import Repository, read_signature\n"
        "read_signature(Repository.open().get_graph_path('refiner'))",
    ],
}


@pytest.mark.parametrize("entry_point", ENTRY_POINTS)
def test_no_telemetry_is_written(entry_point, tmp_path):
    home = tmp_path / "home"
    home.mkdir()
    (tmp_path / "image.png").write_bytes(encode_image(create_photo()))
    (tmp_path / "mask.png").write_bytes(encode_image(create_box_mask()))
    # Each of these variables disables or redirects the telemetry.
    excluded = ("CI", "ORT_DISABLE_TELEMETRY", "XDG_CACHE_HOME")
    environment = {name: value for name, value in os.environ.items() if name not in excluded}
    run_command(*ENTRY_POINTS[entry_point], cwd=tmp_path, env=environment | {"HOME": str(home)})
    assert [path for path in home.rglob("*") if path.is_file() and "rigatino" not in path.relative_to(home).parts] == []


def test_graphs_load_on_first_use(tmp_path):
    repository = Repository.open(shutil.copytree(RELEASED_REPOSITORY, tmp_path / "repository"))
    repository.get_graph_path("denoiser").unlink()
    inpainter = rigatino.Inpainter(rigatino.Settings(model_repository=repository.directory))
    assert inpainter.inpaint(create_photo(), create_box_mask(), texture=0).model_version == repository.version
    with pytest.raises(rigatino.SetupError, match=r"cannot load .*denoiser"):
        inpainter.inpaint(create_photo(), create_box_mask(), proposal="diffusion")


def test_explicit_cuda_never_falls_back_to_the_cpu():
    runtime = OnnxRuntime(Repository.open(), "cuda", None)
    if has_cuda_provider():
        assert runtime.uses_gpu("refiner")
    else:
        with pytest.raises(rigatino.SetupError, match="onnxruntime-gpu"):
            runtime.check_ready(["refiner"])
