"""The package as users install it: outside the checkout, and without torch."""

import shutil
import subprocess
import sys

import pytest

from tests.helpers.images import open_image
from tests.helpers.processes import ROOT, run_command, start_server

UV_COMMAND = (sys.executable, "-m", "uv")


@pytest.fixture(scope="module")
def source_repository(tmp_path_factory):
    """A git repository with the working tree's current files."""
    directory = tmp_path_factory.mktemp("source")
    for name in run_command("git", "ls-files", "-co", "--exclude-standard", cwd=ROOT).splitlines():
        if (ROOT / name).exists():
            (directory / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, directory / name)
    for arguments in ("init", "add -A", "-c user.name=test -c user.email=test@example.com commit -m test"):
        run_command("git", *arguments.split(), cwd=directory)
    return directory


@pytest.mark.install
@pytest.mark.parametrize("source", ["wheel", "git"])
def test_installed_package_serves_and_inpaints(source_repository, tmp_path, source):
    requirement = f"git+{source_repository.as_uri()}"
    if source == "wheel":
        run_command(*UV_COMMAND, "build", "--out-dir", tmp_path / "dist", source_repository)
        requirement = next((tmp_path / "dist").glob("*.whl"))
    run_command(*UV_COMMAND, "venv", "--python", sys.executable, tmp_path / "env")
    run_command(
        *UV_COMMAND, "pip", "install", "--python", tmp_path / "env", "-c", ROOT / "constraints.txt", requirement
    )
    executable = tmp_path / "env/bin/rigatino"
    image_path, mask_path = ROOT / "samples/photo.jpg", ROOT / "samples/mask.png"

    run_command(executable, "inpaint", image_path, mask_path, "-o", "filled.jpg", cwd=tmp_path)
    with start_server(tmp_path, [executable]) as server:
        response = server.post(image_path.read_bytes(), mask_path.read_bytes(), {"Accept": "image/*"})
    assert response.content == (tmp_path / "filled.jpg").read_bytes()
    assert open_image(response.content).size == open_image(image_path.read_bytes()).size

    completed = subprocess.run([executable, "train", "--help"], capture_output=True, text=True)
    assert completed.returncode == 1
    assert "`train` extra" in completed.stderr
