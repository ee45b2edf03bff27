import numpy as np
import pytest
import torch
from google.protobuf import text_format
from tritonclient.grpc.model_config_pb2 import ModelConfig

import rigatino
from rigatino.runtimes.repository import Repository
from rigatino_export import parity
from rigatino_export.repository_writer import export_repository
from rigatino_training.checkpoints import save_network
from rigatino_training.networks.detector import PRESETS, Detector
from tests.helpers.fake_triton import FakeTriton, start_fake_tritons
from tests.helpers.images import create_box_mask, create_photo
from tests.helpers.processes import skip_unless
from tests.helpers.repositories import RELEASED_CHECKPOINTS, RELEASED_REPOSITORY

pytestmark = pytest.mark.filterwarnings("ignore:`torch.jit:FutureWarning")


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    skip_unless(hasattr(torch.jit, "trace"), "install the `torchscript` extra")
    directory = tmp_path_factory.mktemp("torchscript")
    paths = {path.stem: path for path in RELEASED_CHECKPOINTS.iterdir()} | {"detector": directory / "detector.bin"}
    save_network(paths["detector"], Detector(PRESETS["tiny"]), [])
    export_repository(paths, directory, "torchscript")
    return Repository.open(directory)


def load_model(repository, graph_name, config_name="config.pbtxt"):
    config = text_format.Parse((repository.directory / graph_name / config_name).read_text(), ModelConfig())
    return config, torch.jit.load(repository.get_version_directory(graph_name) / config.default_model_filename)


@pytest.mark.parametrize("proposal", ["feedback", "diffusion"])
def test_gateway_serves_through_the_pytorch_backend_naming(repository, proposal):
    def infer(graph_name, inputs, context):
        """As the backend does: inputs by argument name, and outputs by the index after `__`."""
        config, module = load_model(repository, graph_name)
        assert config.backend == "pytorch"
        outputs = module(**{tensor.name: torch.from_numpy(inputs[tensor.name]) for tensor in config.input})
        return {tensor.name: outputs[int(tensor.name.split("__")[1])].numpy() for tensor in config.output}

    def inpaint(**settings):
        inpainter = rigatino.Inpainter(rigatino.Settings(**settings))
        return inpainter.inpaint(create_photo(), create_box_mask(), proposal=proposal, texture=0).image_array()

    with start_fake_tritons(FakeTriton(infer)) as url:
        actual = inpaint(model_repository=repository.directory, triton_url=url)
    assert np.abs(actual.astype(int) - inpaint(model_repository=RELEASED_REPOSITORY)).max() <= 1


@pytest.mark.parametrize("graph_name", ["generator", "refiner", "denoiser", "detector"])
def test_gpu_graph_is_fp16_and_names_no_device(repository, graph_name):
    _, module = load_model(repository, graph_name, "configs/gpu.pbtxt")
    assert {parameter.dtype for parameter in module.parameters()} == {torch.float16}
    assert 'value="cpu"' not in str(module.inlined_graph)


def test_graph_runs_on_another_device(repository):
    _, module = load_model(repository, "denoiser")
    # `Module.to` and `map_location` both reject the meta device for TorchScript.
    for submodule in module.modules():
        for name, tensor in [*submodule.named_parameters(recurse=False), *submodule.named_buffers(recurse=False)]:
            setattr(submodule, name, tensor.to("meta"))
    inputs = parity.create_inputs("denoiser", (64, 64))
    outputs = module(**{name: torch.from_numpy(array).to("meta") for name, array in inputs.items()})
    assert [output.device.type for output in outputs] == ["meta", "meta"]


def test_embedded_runtime_rejects_torchscript(repository):
    with pytest.raises(rigatino.SetupError, match="only Triton serves"):
        rigatino.Inpainter(rigatino.Settings(model_repository=repository.directory))
