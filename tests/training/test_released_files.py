"""`tests/released` holds tiny runs, as each release's own `rigatino train` saved them."""

import shutil

import pytest
import torch

from rigatino.cli.main import main
from rigatino_training import checkpoints
from rigatino_training.networks import refiner
from rigatino_training.networks.generator import Generator
from tests.helpers.images import create_photo, encode_image
from tests.helpers.processes import ROOT

FORMAT_1_RUN, FORMAT_2_RUN = ROOT / "tests/released/0.1.0", ROOT / "tests/released/0.3.0/run"
FORMAT_3_REFINER_RUN = ROOT / "tests/released/0.5.0/refiner"


def resume_run(run_directory, *flags):
    image_directory = run_directory.with_name("images")
    image_directory.mkdir()
    for name in ("coffee", "chelsea"):
        (image_directory / f"{name}.png").write_bytes(encode_image(create_photo(name=name)))
    flags += "--preset", "tiny", "--crop", "32", "--batch", "4", "--steps", "3"
    return main(["train", str(image_directory), "-o", str(run_directory), *flags])


@pytest.mark.parametrize(
    ("run_directory", "expected_version", "expected_color"),
    [
        (FORMAT_1_RUN, "51bc59f3e315", [0.157133, 0.492316, 0.827357]),
        (FORMAT_2_RUN, "d267e9b7ef57", [0.158328, 0.492070, 0.825111]),
    ],
)
def test_released_checkpoint_keeps_its_output_and_model_version(run_directory, expected_version, expected_color):
    network, history = checkpoints.load_network(run_directory / "generator.safetensors", Generator)
    image, mask = torch.linspace(0, 1, 3 * 64 * 64).reshape(1, 3, 64, 64), torch.zeros(1, 1, 64, 64)
    mask[..., 16:48, 16:48] = 1
    assert network(image, mask).fill[0, :, 30, 30].tolist() == pytest.approx(expected_color, abs=1e-5)
    assert checkpoints.compute_model_version(network) == expected_version
    assert [entry["steps"] for entry in history] == [2]


@pytest.mark.parametrize(("source", "expected_stages"), [(FORMAT_1_RUN, 1), (FORMAT_2_RUN, 2)])
@pytest.mark.parametrize("has_checkpoint", [True, False])
def test_released_run_resumes_with_its_own_architecture(source, expected_stages, has_checkpoint, tmp_path):
    run_directory = shutil.copytree(source, tmp_path / "run")
    if not has_checkpoint:
        (run_directory / "generator.safetensors").unlink()
    assert resume_run(run_directory) == 0

    network, history = checkpoints.load_network(run_directory / "generator.safetensors", Generator)
    assert (network.config.stages, [entry["steps"] for entry in history]) == (expected_stages, [3])
    (before, old_header), (after, new_header) = (
        checkpoints.read_tensors(directory / "state.safetensors") for directory in (source, run_directory)
    )
    assert 0 < (after["network/stem.weight"] - before["network/stem.weight"]).abs().max() < 1e-3
    # Optimizer state is keyed by parameter index, so equal shapes pin the order and the choice of optimizer.
    assert {key: after[key].shape for key in before} == {key: value.shape for key, value in before.items()}
    assert old_header["recipe"].keys() <= new_header["recipe"].keys()


@pytest.mark.parametrize("has_checkpoint", [True, False])
def test_released_refiner_run_resumes_without_an_adaptive_filter(has_checkpoint, tmp_path):
    run_directory = shutil.copytree(FORMAT_3_REFINER_RUN, tmp_path / "run")
    if not has_checkpoint:
        (run_directory / "refiner.safetensors").unlink()
    assert resume_run(run_directory, "--network", "refiner") == 0

    network, history = checkpoints.load_network(run_directory / "refiner.safetensors", refiner.Refiner)
    assert (network.config, history[-1]["steps"]) == (refiner.RefinerConfig(widths=(8, 8, 8)), 3)
    before, after = (
        checkpoints.read_tensors(directory / "state.safetensors")[0]
        for directory in (FORMAT_3_REFINER_RUN, run_directory)
    )
    assert 0 < (after["network/stem.weight"] - before["network/stem.weight"]).abs().max() < 1e-3
    assert {key: after[key].shape for key in before} == {key: value.shape for key, value in before.items()}
