import shutil

import numpy as np
import onnx
import pytest
import torch

import rigatino
from rigatino.cli.main import main
from rigatino.context import RequestContext
from rigatino.runtimes import onnx_runtime
from rigatino.runtimes.onnx_runtime import create_session
from rigatino.runtimes.repository import BUNDLED_REPOSITORY, Repository
from rigatino_export import onnx_export, parity
from rigatino_export.repository_writer import NETWORK_NAMES
from rigatino_training.checkpoints import compute_model_version, get_pretrained_path, load_network, save_network
from rigatino_training.networks.generator import Generator
from rigatino_training.networks.registry import NETWORKS
from tests.helpers.images import compute_psnr, create_box_mask, create_photo
from tests.helpers.repositories import RELEASED_CHECKPOINTS, RELEASED_REPOSITORY

pytestmark = pytest.mark.usefixtures("use_small_parity_tiles")


def export(directory, *flags):
    return main(["export", "-o", str(directory), *map(str, flags)])


def test_bundled_graphs_compute_the_bundled_checkpoints():
    repository, networks = Repository.open(), {}
    for name in repository.manifest.graphs:
        networks[name] = load_network(get_pretrained_path(name), NETWORKS[NETWORK_NAMES[name]].network_class)[0]
        case = parity.create_reference_case(networks[name], (64, 96))
        outputs = create_session(repository.get_graph_path(name)).run(None, case.inputs)
        assert parity.compute_difference(outputs, case) < 1e-4, name
    assert repository.version == compute_model_version(*(networks[name] for name in networks if name != "detector"))


def test_released_checkpoints_export_to_the_released_version_and_results(tmp_path):
    directory = shutil.copytree(RELEASED_REPOSITORY, tmp_path / "repository")
    flags = [f"--{path.stem}={path}" for path in RELEASED_CHECKPOINTS.iterdir()]
    assert export(directory, *flags) == 0
    repository = Repository.open(directory)
    assert repository.version == Repository.open(RELEASED_REPOSITORY).version
    assert "large" not in repository.manifest.generators

    for proposal in ("feedback", "diffusion"):
        actual, expected = (
            rigatino.Inpainter(rigatino.Settings(model_repository=path))
            .inpaint(create_photo(), create_box_mask(), proposal=proposal, texture=0)
            .image_array()
            for path in (directory, RELEASED_REPOSITORY)
        )
        assert abs(actual.astype(int) - expected).max() <= 1

    # Each later iteration is in its own nested branch, with as many convolutions as a feedback block runs.
    graph = onnx.load(repository.get_graph_path("generator"), load_external_data=False).graph
    convolution_counts = []
    while branches := [a.g for node in graph.node for a in node.attribute if a.name == "then_branch"]:
        (graph,) = branches
        convolution_counts.append(sum(node.op_type == "Conv" for node in graph.node))
    assert len(convolution_counts) == 3
    assert len(set(convolution_counts)) == 1
    assert str(BUNDLED_REPOSITORY.parent).encode() not in repository.get_graph_path("generator").read_bytes()


@pytest.fixture
def fine_tuned_path(tmp_path):
    generator = load_network(get_pretrained_path("generator"), Generator)[0]
    with torch.no_grad():
        generator.fill_head.bias += 0.1
    save_network(tmp_path / "generator.safetensors", generator, [{"note": "a longer header moves every offset"}])
    return tmp_path / "generator.safetensors"


def test_fine_tuned_weights_reuse_the_bundled_graph(fine_tuned_path, tmp_path, monkeypatch):
    monkeypatch.delattr(onnx_export, "trace_network")
    assert export(tmp_path / "repository", "--generator", fine_tuned_path, "--precision=fp32") == 0
    settings = rigatino.Settings(model_repository=tmp_path / "repository")
    result = rigatino.Inpainter(settings).inpaint(create_photo(), create_box_mask(), texture=0)
    assert result.model_version != Repository.open().version
    assert any("not calibrated" in warning for warning in result.warnings)


def test_default_export_reproduces_the_bundled_graphs(tmp_path):
    assert export(tmp_path) == 0
    bundled, exported = Repository.open(), Repository.open(tmp_path)
    assert exported.manifest == bundled.manifest
    for name, entry in bundled.manifest.graphs.items():
        for precision in entry.precisions:
            assert (
                exported.get_graph_path(name, precision).read_bytes()
                == bundled.get_graph_path(name, precision).read_bytes()
            )


def test_int8_is_selected_automatically_and_loses_under_a_tenth_of_a_decibel(tmp_path, monkeypatch):
    monkeypatch.setattr(onnx_runtime, "CPU_PRECISION", "int8")
    assert export(tmp_path, "--int8", "--precision=fp32") == 0
    repository = Repository.open(tmp_path)
    graph = onnx.load(repository.get_graph_path("generator", "int8"), load_external_data=False).graph
    scopes = [scope for scope in onnx_export.walk_scopes(graph) if len(scope.node) > 1]
    assert [any(node.op_type == "QLinearConv" for node in scope.node) for scope in scopes] == [True] * 4

    inputs = parity.create_inputs("generator", (256, 256))
    runtime = onnx_runtime.OnnxRuntime(repository, "cpu", None)
    int8_image = runtime.run("generator", inputs, ["fill"], RequestContext())["fill"]
    (fp32_image,) = create_session(repository.get_graph_path("generator")).run(["fill"], inputs)
    assert not np.array_equal(int8_image, fp32_image)
    int8_psnr, fp32_psnr = (compute_psnr(255 * image, 255 * inputs["picture"]) for image in (int8_image, fp32_image))
    assert int8_psnr > fp32_psnr - 0.1


def test_parity_failure_writes_nothing(fine_tuned_path, tmp_path, monkeypatch, capsys):
    link_weights = onnx_export.link_weights
    bundled_path = get_pretrained_path("generator")
    monkeypatch.setattr(onnx_export, "link_weights", lambda graph, path: link_weights(graph, bundled_path.copy(path)))
    assert export(tmp_path / "repository", "--generator", fine_tuned_path) == 1
    assert "differs from eager torch" in capsys.readouterr().err
    assert not (tmp_path / "repository").exists()
