"""Small graphs with the signatures and conventions of the published LaMa and MI-GAN files."""

import shutil

import huggingface_hub
import numpy as np
import onnx
import pytest

import rigatino
from rigatino.cli.main import main
from rigatino.runtimes.repository import Repository
from rigatino_training.data.synthetic_masks import draw_strokes
from tests.helpers.images import create_box_mask, create_photo, encode_image
from tests.helpers.processes import start_triton
from tests.helpers.repositories import RELEASED_REPOSITORY

# Every graph predicts the mean of the pixels that it reads as unmasked, so a wrong range or polarity changes the fill.
PREDICT = """
    visible = Mul(pixels, known)
    total = GlobalAveragePool(visible)
    fraction = GlobalAveragePool(known)
    mean = Div(total, fraction)
    unknown = Sub(one, known)
    prediction = Mul(mean, unknown)
    blended = Add(visible, prediction)
"""
CONSTANTS = """<float one = {1}, float half = {0.5}, float white = {255},
    int64[2] mask_first = {1, 3}, int64[2] mask_last = {3, 1}>"""
GRAPHS = {
    "lama": f"""(float[N,3,512,512] image, float[N,1,512,512] mask) => (float[N,3,512,512] output) {CONSTANTS} {{
        pixels = Identity(image) known = Sub(one, mask) {PREDICT} output = Mul(blended, white) }}""",
    "lama-unit-range": f"""(float[N,1,H,W] holes, float[N,3,H,W] img) => (float[N,3,H,W] inpainted) {CONSTANTS} {{
        pixels = Identity(img) known = Sub(one, holes) {PREDICT} inpainted = Identity(blended) }}""",
    "lama-bare": f"""(float[1,4,256,256] input) => (float[1,3,256,256] output) {CONSTANTS} {{
        pixels, mask = Split<axis = 1>(input, mask_last) known = Sub(one, mask) {PREDICT}
        output = Identity(blended) }}""",
    "migan": f"""(uint8[N,3,H,W] image, uint8[N,1,H,W] mask) => (uint8[N,3,H,W] result) {CONSTANTS} {{
        pixels = Cast<to = 1>(image) levels = Cast<to = 1>(mask) known = Div(levels, white) {PREDICT}
        result = Cast<to = 2>(blended) }}""",
    "migan-bare": f"""(float[1,4,512,512] input) => (float[1,3,512,512] output) {CONSTANTS} {{
        centered, pixels = Split<axis = 1>(input, mask_first) known = Add(centered, half) {PREDICT}
        output = Identity(blended) }}""",
    "classifier": "(float[1,10] features) => (float[1,10] scores) { scores = Relu(features) }",
}
# Mirror padding preserves this image's mean, and its size divides every tile size.
PIXELS, MASK = create_photo(128, 128), create_box_mask(128, 128)


def write_graph(directory, name):
    path = directory / f"{name}.onnx"
    onnx.save(onnx.parser.parse_model(f'<ir_version: 8, opset_import: ["": 17]> graph {GRAPHS[name]}'), path)
    return path


def add_model(directory, *arguments):
    return main(["add-model", *map(str, arguments), "-o", str(directory)])


def inpaint(directory, model, pixels=PIXELS, triton_url=None, **options):
    inpainter = rigatino.Inpainter(rigatino.Settings(model_repository=directory, triton_url=triton_url))
    return inpainter.inpaint(pixels, MASK, model=model, grow_mask=0, **options)


@pytest.fixture
def directory(tmp_path):
    return shutil.copytree(RELEASED_REPOSITORY, tmp_path / "repository")


@pytest.mark.parametrize("name", ["lama", "lama-unit-range", "lama-bare", "migan", "migan-bare"])
def test_conventions_are_detected(name, directory, tmp_path):
    assert add_model(directory, name, write_graph(tmp_path, name)) == 0
    result = inpaint(directory, name)
    assert np.abs(result.image_array()[MASK] - PIXELS[~MASK].mean(0)).max() <= 2
    assert np.array_equal(result.image_array()[~MASK], PIXELS[~MASK])
    assert result.model_version == Repository.open(directory).manifest.generators[name].version
    assert any("not calibrated" in warning for warning in result.warnings)


def test_masked_pixels_have_no_effect(directory, tmp_path):
    assert add_model(directory, "lama", write_graph(tmp_path, "lama")) == 0
    first, second = (inpaint(directory, "lama", pixels) for pixels in (PIXELS, PIXELS * ~MASK[..., None]))
    assert (first.image, first.uncertainty) == (second.image, second.uncertainty)


def test_uncertainty_follows_the_error_in_a_new_repository(tmp_path):
    assert add_model(tmp_path / "new", "lama", write_graph(tmp_path, "lama")) == 0
    result = inpaint(tmp_path / "new", "lama")
    errors = np.abs(result.image_array().astype(int) - PIXELS).mean(2)
    assert np.corrcoef(errors[MASK], result.uncertainty_array()[MASK])[0, 1] > 0.5


def test_calibration_fits_the_interval_of_an_added_model(directory, tmp_path):
    assert add_model(directory, "migan", write_graph(tmp_path, "migan"), "--tile-size=128") == 0
    (tmp_path / "images").mkdir()
    photos = [create_photo(240, 320, ["coffee", "chelsea"][i % 2])[4 * i :, 6 * i :][:96, :96] for i in range(32)]
    for index, photo in enumerate(photos):
        if index % 3:
            (tmp_path / f"images/{index}.png").write_bytes(encode_image(photo))
    assert main(["calibrate", str(tmp_path / "images"), f"--repository={directory}", "--model=migan", "--cases=1"]) == 0

    inpainter, coverages = rigatino.Inpainter(rigatino.Settings(model_repository=directory)), []
    for seed, photo in enumerate(photos[::3]):
        mask = draw_strokes(np.random.default_rng(seed), photo.shape[:2])
        result = inpainter.inpaint(photo, mask, model="migan", grow_mask=0)
        assert not any("calibrat" in warning for warning in result.warnings)
        errors = np.abs(result.image_array().astype(int) - photo) / 255
        coverages.append((errors <= result.uncertainty_array()[..., None])[mask].mean())
    assert 0.85 < np.mean(coverages) < 0.99


def test_triton_serves_an_added_model(directory, tmp_path):
    assert add_model(directory, "migan", write_graph(tmp_path, "migan")) == 0
    with start_triton(tmp_path, repository=directory) as triton:
        actual = inpaint(directory, "migan", triton_url=triton.grpc_address).image_array()
    assert np.abs(actual.astype(int) - inpaint(directory, "migan").image_array()).max() <= 1


def test_external_data_is_installed_too(directory, tmp_path):
    graph = onnx.load(write_graph(tmp_path, "lama"))
    white = next(tensor for tensor in graph.graph.initializer if tensor.name == "white")
    white.CopyFrom(onnx.numpy_helper.from_array(np.array(255, np.float32), "white"))
    onnx.save(graph, tmp_path / "lama.onnx", save_as_external_data=True, location="lama.data", size_threshold=0)
    assert add_model(directory, "lama", tmp_path / "lama.onnx") == 0
    (tmp_path / "lama.data").unlink()
    assert np.abs(inpaint(directory, "lama").image_array()[MASK] - PIXELS[~MASK].mean(0)).max() <= 2


def test_name_selects_the_hub_file(directory, tmp_path, monkeypatch):
    files = {("andraniksargsyan/migan", "migan_pipeline_v2.onnx"): write_graph(tmp_path, "migan")}
    monkeypatch.setattr(huggingface_hub, "hf_hub_download", lambda *key: files[key])
    assert add_model(directory, "mi-gan") == 0
    assert Repository.open(directory).manifest.generators["mi-gan"].parameters["mask_values"] == [255, 0]


@pytest.mark.parametrize(
    ("name", "graph_name", "flags", "message"),
    [
        ("custom", "lama", ["--mask-values", 1, 0], "--mask-values 0 1"),
        ("custom", "migan-bare", [], "--architecture"),
        ("custom", "classifier", [], "Expected an image"),
        ("custom", "lama", ["--tile-size", 256], "fails on a 256×256 tile"),
        ("custom", "lama", ["--output-range", 1, 1], "output_range"),
        ("small", "lama", [], "Invalid name"),
        ("../lama", "lama", [], "Invalid name"),
    ],
)
def test_unusable_input_changes_nothing(name, graph_name, flags, message, tmp_path, capsys):
    assert add_model(tmp_path / "new", name, write_graph(tmp_path, graph_name), *flags) == 1
    assert message in capsys.readouterr().err
    assert not (tmp_path / "new").exists()
