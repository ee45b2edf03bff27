"""`rigatino train` on tiny networks."""

import json
import signal
import sys

import pytest
import torch

import rigatino
from rigatino.cli.main import main
from rigatino_training import checkpoints
from rigatino_training.networks.generator import PRESETS, Generator
from rigatino_training.networks.refiner import Refiner
from rigatino_training.train.optimizer import Optimizer
from rigatino_training.train.trainer import Trainer
from tests.helpers.images import create_photo, encode_image
from tests.helpers.processes import create_environment, find_free_port, run_command

TINY = ["--preset", "tiny", "--crop", "32", "--batch", "4", "--precision", "fp32", "--device", "cpu"]


def run_train(*arguments):
    return main(["train", *map(str, arguments)])


def read_log(run_directory):
    return [json.loads(line) for line in (run_directory / "log.jsonl").read_text().splitlines()]


@pytest.fixture(scope="module")
def image_directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("images")
    for index in range(20):
        crop = create_photo(240, 320, ["coffee", "chelsea"][index % 2])[8 * index :, 10 * index :][:64, :80]
        (directory / f"{index}.png").write_bytes(encode_image(crop))
    return directory


@pytest.mark.parametrize("name", ["generator", "refiner", "denoiser", "detector"])
def test_every_network_trains_and_is_saved(name, image_directory, tmp_path):
    generator_path = tmp_path / "tiny.safetensors"
    checkpoints.save_network(generator_path, Generator(PRESETS["tiny"]), [])
    flags = [image_directory, *TINY, "--network", name, "--generator", generator_path, "-o", tmp_path, "--steps"]
    snapshots = []
    for step_count in (1, 5):
        assert run_train(*flags, step_count) == 0
        weights, header = checkpoints.read_tensors(tmp_path / f"{name}.safetensors")
        snapshots.append(torch.cat([weight.flatten() for weight in weights.values()]))
    assert (header["network"], [entry["steps"] for entry in header["history"]]) == (name, [5])
    assert snapshots[1].isfinite().all()
    assert not torch.equal(*snapshots)
    assert (tmp_path / "samples.png").exists()


def test_adversarial_losses_train_the_detail_layer_and_their_discriminators(image_directory, tmp_path):
    losses = ["--loss", "adversarial=0.01", "--loss", "pixel_adversarial=0.5"]
    states = []
    for step_count in (1, 3):
        assert run_train(image_directory, *TINY, *losses, "-o", tmp_path, "--steps", step_count) == 0
        states.append(checkpoints.read_tensors(tmp_path / "state.safetensors")[0])
    for key in ("network/detail_head.bias", "critic/layers.0.0.weight", "pixel_adversarial/deep_head.weight"):
        assert not torch.equal(states[0][key], states[1][key])


def test_gradient_ratio_without_a_reference_loss_is_rejected(image_directory, tmp_path, capsys):
    assert run_train(image_directory, *TINY, "--loss", "pixel_adversarial=0.5", "-o", tmp_path) == 1
    assert "lpips" in capsys.readouterr().err


def test_resumed_run_equals_an_uninterrupted_one(image_directory, tmp_path, monkeypatch):
    flags = [image_directory, *TINY, "--steps", 8, "-o"]
    assert run_train(*flags, tmp_path / "uninterrupted") == 0
    train_step = Trainer.train_step

    def interrupt_fourth_step(self, batch, step, *arguments):
        if step == 3:
            signal.raise_signal(signal.SIGTERM)
        return train_step(self, batch, step, *arguments)

    monkeypatch.setattr(Trainer, "train_step", interrupt_fourth_step)
    assert [run_train(*flags, tmp_path / "resumed") for _ in range(2)] == [0, 0]
    assert [entry["steps"] for entry in read_log(tmp_path / "resumed")] == [4, 8]
    expected, actual = (
        checkpoints.read_tensors(tmp_path / name / "generator.safetensors")[0] for name in ("uninterrupted", "resumed")
    )
    assert all(torch.equal(expected[key], actual[key]) for key in expected)
    assert run_train(*flags, tmp_path / "resumed", "--network", "refiner") == 1


def test_worker_processes_give_the_same_batches(image_directory, tmp_path):
    for worker_count in (0, 1):
        flags = ["--steps", 2, "--workers", worker_count, "-o", tmp_path / str(worker_count)]
        assert run_train(image_directory, *TINY, *flags) == 0
    assert read_log(tmp_path / "0")[0]["psnr"] == read_log(tmp_path / "1")[0]["psnr"]


def test_fine_tuning_starts_from_the_pretrained_weights(image_directory, tmp_path):
    flags = ["--init", "shipped", "--crop", 32, "--batch", 2, "--minutes", 0.002]
    assert run_train(image_directory, "-o", tmp_path, *flags) == 0
    tuned, header = checkpoints.read_tensors(tmp_path / "generator.safetensors")
    pretrained, pretrained_header = checkpoints.read_tensors(checkpoints.get_pretrained_path("generator"))
    assert 0 < max((tuned[key] - pretrained[key]).abs().max() for key in pretrained) < 0.02
    assert header["history"][:-1] == pretrained_header["history"]


def test_non_finite_gradient_leaves_the_weights_finite():
    network = torch.nn.Linear(8, 8)
    Optimizer(network, torch.float32).step(network(torch.full((1, 8), torch.inf)).sum(), 1e-3)
    assert all(parameter.isfinite().all() for parameter in network.parameters())


RANK_SCRIPT = """
import sys, torch
from rigatino_training.train.distributed import DeviceContext
from rigatino_training.train.optimizer import Optimizer

context = DeviceContext.create("cpu", "fp32")
network = torch.nn.Linear(1, 1)
Optimizer(network, context.dtype).step([0.1, 0.5][context.rank] * network.bias.sum(), 1e-3)
torch.save([network.bias.grad.item(), *context.all_reduce_max(context.rank)], f"{sys.argv[1]}/{context.rank}.pt")
context.close()
"""


def test_two_ranks_get_the_mean_gradient(tmp_path):
    (tmp_path / "step.py").write_text(RANK_SCRIPT)
    launcher = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node", "2", "--master-addr", "127.0.0.1"]
    environment = create_environment() | {"GLOO_SOCKET_IFNAME": "lo"}
    run_command(*launcher, "--master-port", find_free_port(), tmp_path / "step.py", tmp_path, env=environment)
    for rank in (0, 1):
        assert torch.load(tmp_path / f"{rank}.pt") == pytest.approx([0.3, 1])


def test_foreign_and_newer_checkpoints_are_rejected(tmp_path, monkeypatch):
    path = tmp_path / "generator.safetensors"
    path.write_text("{}")
    with pytest.raises(rigatino.SetupError, match="not a Rigatino checkpoint"):
        checkpoints.load_network(path, Generator)
    with pytest.raises(rigatino.SetupError, match="holds generator, not refiner"):
        checkpoints.load_network(checkpoints.get_pretrained_path("generator"), Refiner)
    with monkeypatch.context() as patch:
        patch.setattr(checkpoints, "FORMAT_VERSION", 99)
        checkpoints.save_network(path, Generator(PRESETS["tiny"]), [])
    with pytest.raises(rigatino.SetupError, match="format 99"):
        checkpoints.load_network(path, Generator)
