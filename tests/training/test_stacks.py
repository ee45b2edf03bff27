import json

import pytest

import rigatino
from rigatino_training.calibration.stacks import are_stacks
from tests.helpers.codecs import encode_tiff
from tests.helpers.images import create_box_mask, create_photo, encode_image
from tests.helpers.processes import RIGATINO_COMMAND, run_command
from tests.helpers.stacks import create_stack, quantize


def write_stacks(directory, count):
    for seed in range(count):
        stack = quantize(create_stack(create_photo(64, 64, ("coffee", "astronaut")[seed % 2]), 5, seed))
        (directory / f"{seed}.tif").write_bytes(encode_tiff(stack, planarconfig="contig"))


def test_calibrate_fits_factors_that_scale_each_band(inpainter, tmp_path):
    write_stacks(tmp_path, 20)
    path = tmp_path / "calibration.json"
    run_command(*RIGATINO_COMMAND, "calibrate", tmp_path, "-o", path, "--cases", 1)
    factors = json.loads(path.read_text())["band_factors"]
    assert len(factors) == 5 and all(0.5 < factor < 3 for factor in factors)
    calibrated = rigatino.Inpainter(rigatino.Settings.load(calibration=path))
    results = [
        item.inpaint(tmp_path / "0.tif", create_box_mask(64, 64), grow_mask=0) for item in (inpainter, calibrated)
    ]
    default_widths, fitted_widths = (result.uncertainty_array().sum(axis=(0, 1)) for result in results)
    assert fitted_widths / default_widths == pytest.approx(factors, rel=0.02)


def test_evaluate_scores_the_damaged_bands(tmp_path):
    write_stacks(tmp_path, 2)
    output_directory = tmp_path / "output"
    run_command(
        *RIGATINO_COMMAND, "evaluate", tmp_path, "-o", output_directory, "--damage", "strokes", "--bands", "1,2"
    )
    metrics = json.loads((output_directory / "evaluation.json").read_text())["stacks_by_set"]["strokes"]
    assert [band["band"] for band in metrics["by_band"]] == [1, 2]
    assert metrics["cases"] == 2 and metrics["psnr"] > 25 and metrics["coverage"] > 0.7
    assert str(metrics["psnr"]) in (output_directory / "evaluation.html").read_text()


def test_stacks_and_color_images_are_not_mixed(tmp_path):
    write_stacks(tmp_path, 1)
    (tmp_path / "photo.png").write_bytes(encode_image(create_photo()))
    with pytest.raises(rigatino.InvalidInputError, match="has 5 bands"):
        are_stacks(sorted(tmp_path.iterdir()))
