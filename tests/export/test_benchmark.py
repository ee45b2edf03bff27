import argparse
import shutil

import pytest

from rigatino.runtimes.repository import Repository
from rigatino_export import benchmark, torch_benchmark
from rigatino_training.checkpoints import load_network, save_network
from rigatino_training.networks.refiner import Refiner
from tests.helpers.repositories import RELEASED_CHECKPOINTS


@pytest.mark.parametrize("is_corrupt", [False, True])
def test_exit_status_reports_fp16_parity(tmp_path, monkeypatch, capsys, is_corrupt):
    repository = Repository.open(shutil.copytree(Repository.open().directory, tmp_path / "repository"))
    monkeypatch.setenv("RIGATINO_MODEL_REPOSITORY", str(repository.directory))
    monkeypatch.setattr(benchmark, "NETWORK_NAMES", {"refiner": "refiner"})
    if is_corrupt:
        path = repository.get_graph_path("refiner", "fp16")
        path.write_bytes(path.read_bytes().replace(b"weights.safetensors", b"corrupt.safetensors"))
        network, history = load_network(repository.get_checkpoint_path("refiner"), Refiner)
        network.pass_head.bias.data += 5
        save_network(path.with_name("corrupt.safetensors"), network, history)
    assert benchmark.run(argparse.Namespace(repeats=1, torch=False)) == is_corrupt
    output = capsys.readouterr().out
    assert "refiner, batch 1:" in output
    assert ("NOT within" in output) == is_corrupt


def test_torch_benchmark_compares_fp16_with_fp32(capsys):
    paths = RELEASED_CHECKPOINTS / "generator.safetensors", RELEASED_CHECKPOINTS / "refiner.safetensors"
    assert 0 < torch_benchmark.run_benchmark(*paths, batch_sizes=[2], repeat_count=1) < 0.02
    assert "generator and refiner, batch 2: eager" in capsys.readouterr().out
