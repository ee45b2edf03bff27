"""Writes checkpoints into a model repository, after every graph has passed its parity check."""

import shutil
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path

import onnx

from rigatino.errors import InvalidInputError
from rigatino.models.signatures import SIGNATURES
from rigatino.runtimes.manifest import GeneratorEntry, GraphEntry, GraphFormat, Manifest, Precision
from rigatino.runtimes.onnx_runtime import create_session
from rigatino.runtimes.repository import BUNDLED_REPOSITORY, MANIFEST_NAME, Repository
from rigatino.storage import write_atomically, write_document
from rigatino.uncertainty.calibration import Calibration
from rigatino_export import onnx_export, parity
from rigatino_export.quantization import quantize_graph
from rigatino_export.triton_config import write_triton_configs
from rigatino_training.checkpoints import compute_model_version, load_network, save_network
from rigatino_training.networks.generator import Generator
from rigatino_training.networks.refiner import Refiner
from rigatino_training.networks.registry import NETWORKS, Network

# Graph name → network name. The model version hashes the networks in this order.
NETWORK_NAMES = {
    "generator": "generator",
    "refiner": "refiner",
    "denoiser": "denoiser",
    "generator_large": "generator",
    "detector": "detector",
}
_LARGE_PARAMETERS = {"max_native_radius": 64, "uses_texture_transfer": False, "relative_cost": 3}


def export_repository(
    checkpoint_paths: Mapping[str, Path],
    output_directory: Path,
    graph_format: GraphFormat = "onnx",
    precisions: Sequence[Precision] = ("fp32", "fp16"),
    retrace: bool = False,
    quantize: bool = False,
) -> dict[Path, float]:
    """Returns each graph's maximum difference from eager torch.

    The keys of `checkpoint_paths` are those of NETWORK_NAMES; the last two are optional. Earlier versions and
    third-party graphs in `output_directory` remain. Unless `retrace`, a network with a bundled network's
    configuration reuses that ONNX graph. With `quantize`, the generators and the refiner also get an int8 graph.
    """
    if quantize and (graph_format != "onnx" or "fp32" not in precisions):
        raise InvalidInputError("--int8 requires ONNX graphs in fp32. Omit --format and --precision.")
    checkpoints = {
        name: load_network(checkpoint_paths[name], NETWORKS[network_name].network_class)
        for name, network_name in NETWORK_NAMES.items()
        if name in checkpoint_paths
    }
    manifest = _create_manifest({name: item[0] for name, item in checkpoints.items()}, graph_format, precisions)
    generator = checkpoints["generator"][0]
    assert isinstance(generator, Generator)
    for name, entry in manifest.graphs.items():
        if quantize and NETWORK_NAMES[name] in ("generator", "refiner"):
            entry.precisions.append("int8")
    if (output_directory / MANIFEST_NAME).exists():
        _keep_installed_entries(manifest, Repository.open(output_directory))
    repository, differences = Repository(output_directory, manifest), {}
    with tempfile.TemporaryDirectory() as temporary_directory:
        staged = Repository(Path(temporary_directory), manifest)
        for name, (network, history) in checkpoints.items():
            staged.get_version_directory(name).mkdir(parents=True)
            if graph_format == "onnx":
                save_network(staged.get_checkpoint_path(name), network, history)
                _write_onnx(staged, name, network, generator, retrace)
            else:
                _write_torchscript(staged, name, network)
            for precision, difference in _check_graphs(staged, name, network).items():
                differences[repository.get_graph_path(name, precision)] = difference
        for name in checkpoints:
            # A graph from an earlier export would have stale offsets into the new checkpoint.
            shutil.rmtree(repository.get_version_directory(name), ignore_errors=True)
            (output_directory / name).mkdir(parents=True, exist_ok=True)
            staged.get_version_directory(name).move(repository.get_version_directory(name))
            write_triton_configs(repository, name, SIGNATURES[NETWORK_NAMES[name]], is_batched=True)
    _write_initial_calibration(repository)
    write_document(output_directory / MANIFEST_NAME, manifest)
    return differences


def _create_manifest(
    networks: Mapping[str, Network], graph_format: GraphFormat, precisions: Sequence[Precision]
) -> Manifest:
    model_version = compute_model_version(*(network for name, network in networks.items() if name != "detector"))
    graphs = {name: GraphEntry(version=model_version, precisions=list(precisions)) for name in networks}
    if "detector" in networks:
        graphs["detector"].version = compute_model_version(networks["detector"])
    base_version = compute_model_version(networks["generator"], networks["refiner"], networks["denoiser"])
    generators = {"small": GeneratorEntry(adapter="feedback", graph="generator", version=base_version)}
    if "generator_large" in networks:
        large_version = compute_model_version(networks["generator_large"], networks["refiner"])
        generators["large"] = GeneratorEntry(
            adapter="feedback", graph="generator_large", version=large_version, parameters=_LARGE_PARAMETERS
        )
    generators["diffusion"] = GeneratorEntry(adapter="diffusion", graph="denoiser", version=base_version)
    return Manifest(model_version=model_version, graph_format=graph_format, graphs=graphs, generators=generators)


def _keep_installed_entries(manifest: Manifest, existing: Repository) -> None:
    if existing.manifest.graph_format != manifest.graph_format:
        raise InvalidInputError(
            f"{existing.directory} holds {existing.manifest.graph_format} graphs, not {manifest.graph_format}. "
            "Choose another output directory."
        )
    installed = {name: entry for name, entry in existing.manifest.graphs.items() if name not in NETWORK_NAMES}
    manifest.graphs |= installed
    manifest.generators |= {name: e for name, e in existing.manifest.generators.items() if e.graph in installed}


def _write_onnx(repository: Repository, graph_name: str, network: Network, generator: Generator, retrace: bool) -> None:
    network_name, precisions = NETWORK_NAMES[graph_name], repository.get_graph_entry(graph_name).precisions
    float_precisions: list[Precision] = [precision for precision in precisions if precision != "int8"]
    bundled = Repository.open()
    template_name = None if retrace else _find_bundled_graph(bundled, network_name, network)
    graphs: dict[Precision, onnx.ModelProto] = {}
    if template_name:
        for precision in float_precisions:
            graphs[precision] = onnx.load(bundled.get_graph_path(template_name, precision), load_external_data=False)
    else:
        signature = SIGNATURES[network_name]
        traced = onnx_export.trace_network(network, signature, parity.create_inputs(network_name, parity.TRACE_SHAPE))
        for precision in float_precisions:
            graphs[precision] = onnx_export.build_graph(traced, signature, precision)
    if "int8" in precisions and isinstance(network, Generator | Refiner):
        bundled_entry = None if retrace else bundled.manifest.graphs.get(graph_name)
        # Measuring activation ranges again could round differently, and the bundled calibration is for these.
        if bundled_entry == repository.get_graph_entry(graph_name):
            graphs["int8"] = onnx.load(bundled.get_graph_path(graph_name, "int8"), load_external_data=False)
        else:
            graphs["int8"] = quantize_graph(graphs["fp32"], network, generator)
    for precision, graph in graphs.items():
        onnx_export.link_weights(graph, repository.get_checkpoint_path(graph_name))
        repository.get_graph_path(graph_name, precision).write_bytes(graph.SerializeToString())


def _find_bundled_graph(bundled: Repository, network_name: str, network: Network) -> str | None:
    """Tracing takes up to a minute, and its result depends only on the network's configuration."""
    for name in bundled.manifest.graphs:
        path = bundled.get_checkpoint_path(name)
        is_candidate = NETWORK_NAMES.get(name) == network_name and path.exists()
        if is_candidate and load_network(path, type(network))[0].config == network.config:
            return name
    return None


def _write_torchscript(repository: Repository, graph_name: str, network: Network) -> None:
    from rigatino_export.torchscript_export import write_torchscript

    example = parity.create_inputs(NETWORK_NAMES[graph_name], parity.TRACE_SHAPE)
    for precision in repository.get_graph_entry(graph_name).precisions:
        write_torchscript(network, example, precision, repository.get_graph_path(graph_name, precision))


def _check_graphs(repository: Repository, graph_name: str, network: Network) -> dict[Precision, float]:
    cases = [parity.create_reference_case(network, shape) for shape in parity.TILE_SHAPES]
    differences = {}
    for precision in repository.get_graph_entry(graph_name).precisions:
        path = repository.get_graph_path(graph_name, precision)
        if repository.manifest.graph_format == "onnx":
            session = create_session(path)
            results = [(session.run(None, case.inputs), case) for case in cases]
            if precision == "fp16":
                # On a CPU, ONNX Runtime computes fp16 layers in fp32, which would hide an overflow on a GPU.
                results.append((parity.run_eager(network, cases[0].inputs, precision), cases[0]))
        else:
            from rigatino_export.torchscript_export import run_torchscript

            results = [(run_torchscript(path, case.inputs), case) for case in cases]
        name = f"{graph_name}/{path.name}"
        differences[precision] = max(parity.check_outputs(name, *result, precision) for result in results)
    return differences


def _write_initial_calibration(repository: Repository) -> None:
    if repository.calibration_path.exists():
        return
    bundled_path = BUNDLED_REPOSITORY / repository.calibration_path.name
    if bundled_path.exists():
        write_atomically(repository.calibration_path, bundled_path.read_bytes())
    else:
        write_document(repository.calibration_path, Calibration.create_unfitted(repository.version))
