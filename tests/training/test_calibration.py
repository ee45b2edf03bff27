import shutil
from unittest.mock import Mock

import numpy as np
import pytest

import rigatino
from rigatino.cli.main import main
from rigatino.storage import write_document
from rigatino_training.calibration.conformal import compute_conformal_factor, fit_factors, fit_weights
from rigatino_training.calibration.residuals import CachingRuntime, Residuals, collect_residuals
from tests.helpers.images import create_box_mask, create_photo, encode_image


def run_calibrate(*arguments):
    return main(["calibrate", *map(str, arguments)])


@pytest.fixture(scope="module")
def image_directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("images")
    for index in range(21):
        crop = create_photo(240, 320, ["coffee", "chelsea"][index % 2])[8 * index :, 10 * index :][:64, :80]
        (directory / f"{index}.png").write_bytes(encode_image(crop))
    return directory


def test_conformal_coverage_holds_for_new_images_of_any_size():
    rng = np.random.default_rng(0)

    def sample_scores(image_count):
        return [rng.exponential(rng.lognormal(0, 0.5), rng.integers(20, 400)) for _ in range(image_count)]

    factors = [compute_conformal_factor(sample_scores(40)) for _ in range(60)]
    coverage = np.mean([np.mean(scores <= factor) for factor in factors for scores in sample_scores(40)])
    assert 0.9 <= coverage < 0.93


def test_each_stratum_gets_its_own_factor_unless_it_has_too_few_images():
    strata = np.repeat([0, 1], 50)
    image = Residuals(np.where(strata == 0, 2.0, 5.0)[:, None], np.tile([1.0, 0, 0, 0], (100, 1)), strata)
    assert fit_factors([image] * 20, (1, 1, 1, 1))[:3] == (2, 5, 5)


def test_weights_of_simulated_errors_are_recovered():
    rng = np.random.default_rng(0)
    components, expected = rng.exponential(size=(200_000, 4)), (1, 1, 0.2, 0.75)
    errors = rng.exponential(np.sqrt(components**2 @ expected)[:, None], (200_000, 3))
    assert fit_weights([Residuals(errors, components, np.zeros(200_000, int))]) == expected


def test_too_few_images_and_overlapping_tuning_images_are_rejected(image_directory, tmp_path, capsys):
    shutil.copy(image_directory / "0.png", tmp_path)
    assert run_calibrate(tmp_path, "-o", tmp_path / "out.json") == 1
    assert "at least 20 images, and there are 1" in capsys.readouterr().err
    assert run_calibrate(image_directory, "--tune", image_directory, "-o", tmp_path / "out.json") == 1
    assert "--tune" in capsys.readouterr().err


def test_unknown_model_is_rejected_before_any_inference(image_directory, tmp_path, capsys):
    assert run_calibrate(image_directory, "--models", "smal", "-o", tmp_path / "out.json") == 1
    assert "Unknown model 'smal'" in capsys.readouterr().err


def test_partial_refit_keeps_the_other_entries_and_is_served(image_directory, tmp_path, inpainter):
    path, previous = tmp_path / "museum.json", inpainter.engine.calibration.model_copy(deep=True)
    previous.models["diffusion"].image_count = 999
    write_document(path, previous)
    assert run_calibrate(image_directory, "-o", path, "--cases", 1, "--models", "small") == 0

    refitted = rigatino.Inpainter(rigatino.Settings(calibration=path))
    assert refitted.engine.calibration.models["diffusion"] == previous.models["diffusion"]
    assert refitted.engine.calibration.models["small"].image_count == 21
    result, default = (item.inpaint(create_photo(), create_box_mask(), model="small") for item in (refitted, inpainter))
    assert result.warnings == []
    assert result.uncertainty != default.uncertainty


def test_configurations_of_a_case_share_graph_calls(image_directory, inpainter):
    runtime = Mock(wraps=inpainter.registry.runtime, batch_size=1, max_concurrency=1)
    engine = rigatino.Inpainter(runtime=CachingRuntime(runtime)).engine
    residuals = collect_residuals(engine, [image_directory / "0.png"], ["small"], case_count=1, worker_count=1)
    calls = [(call.args[0], *(values.tobytes() for values in call.args[1].values())) for call in runtime.run.mock_calls]
    assert len(residuals) == 4
    assert 0 < len(calls) == len(set(calls))
