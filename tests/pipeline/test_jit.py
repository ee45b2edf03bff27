import os
import sys

import pytest

from tests.helpers.processes import run_command

MODULE = """
from rigatino.pipeline.texture.jit import compile_kernel

@compile_kernel()
def increment(value):
    return value + 1

print(increment(1), sum(increment.stats.cache_hits.values()))
"""


@pytest.fixture
def run_read_only(tmp_path):
    """A regular file where Numba needs a directory fails as a read-only directory does, for root too."""
    (tmp_path / "kernels.py").write_text(MODULE)
    (tmp_path / "__pycache__").touch()
    (tmp_path / "tmp").mkdir()
    environment = {"HOME": str(tmp_path / "__pycache__"), "TMPDIR": str(tmp_path / "tmp")}
    return lambda: run_command(sys.executable, tmp_path / "kernels.py", env=environment).split()


def test_cache_works_with_read_only_home_and_package_directory(run_read_only):
    assert [run_read_only(), run_read_only()] == [["2", "0"], ["2", "1"]]


def test_cache_directory_that_others_can_write_is_not_used(run_read_only, tmp_path):
    directory = tmp_path / "tmp" / f"rigatino-numba-{os.getuid()}"
    directory.mkdir()
    directory.chmod(0o777)
    assert run_read_only() == ["2", "0"]
    assert not list(directory.iterdir())


REQUEST_SCRIPT = """
import hashlib, sys, numpy as np, rigatino
pixels = np.random.default_rng(0).integers(256, size=(128, 128), dtype=np.uint8)
mask = np.zeros((128, 128), bool)
mask[20:100, 20 : 20 + int(sys.argv[1])] = True
content = rigatino.inpaint(pixels, mask, model="small").image
print(hashlib.sha256(content).hexdigest(), "numba" in sys.modules, "numba.np.linalg" in sys.modules)
"""


def test_thin_mask_does_not_import_numba():
    assert run_command(sys.executable, "-c", REQUEST_SCRIPT, "4").split()[1] == "False"


def test_cached_kernels_load_without_the_compiler():
    first, second = (run_command(sys.executable, "-c", REQUEST_SCRIPT, "80").split() for _ in range(2))
    assert second == [first[0], "True", "False"]


WARM_UP_SCRIPT = """
import numpy as np, rigatino
from rigatino.pipeline.engine import compile_kernels
from rigatino.pipeline.texture.patchmatch import update_offsets
compile_kernels()
print(len(update_offsets.signatures))
pixels = np.random.default_rng(0).integers(256, size=(128, 128, 3), dtype=np.uint8)
rigatino.inpaint(pixels, np.pad(np.ones((80, 80), bool), 24))
print(len(update_offsets.signatures))
"""


def test_warm_up_compiles_what_a_request_needs():
    after_warm_up, after_request = run_command(sys.executable, "-c", WARM_UP_SCRIPT).split()
    assert after_warm_up == after_request != "0"
