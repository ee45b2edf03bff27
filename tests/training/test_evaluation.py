import json
from contextlib import chdir

import numpy as np
import pytest

from rigatino.cli.main import main
from rigatino_training.evaluation import metrics
from rigatino_training.evaluation.ratings import compute_alignment
from rigatino_training.losses.lpips_weights import load_channel_weights
from tests.helpers.images import compute_psnr, create_box_mask, create_photo, encode_image


@pytest.fixture(scope="module")
def report_directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("evaluation")
    for name, content in {"images": create_photo(), "boxes": create_box_mask(), "perfect": create_photo()}.items():
        (directory / name).mkdir()
        (directory / name / "<b>.png").write_bytes(encode_image(content))
    (directory / "works.csv").write_text("id,date\n<b>,c. 1895\n", encoding="utf-8-sig")
    command = "evaluate images -o out --masks boxes --damage cracks --baselines telea biharmonic --compare perfect"
    with chdir(directory):
        assert (
            main([*command.split(), "--dates", "works.csv", "--no-lpips", "--models", "diffusion", "--texture", "0"])
            == 0
        )
    return directory / "out"


@pytest.fixture(scope="module")
def summary(report_directory):
    return json.loads((report_directory / "evaluation.json").read_text())


def test_metrics_are_those_of_the_served_result(summary, inpainter):
    result = inpainter.inpaint(create_photo(), create_box_mask(), texture=0, grow_mask=0)
    values = summary["by_set"]["boxes"]["rigatino"]
    assert values["psnr"] == pytest.approx(compute_psnr(result.image_array(), create_photo()))
    assert values["width"] == pytest.approx(result.uncertainty_array()[create_box_mask()].mean())


def test_baselines_and_saved_outputs_are_scored(summary):
    methods = summary["by_set"]["boxes"]
    assert methods.keys() == {"rigatino", "rigatino:diffusion", "telea", "biharmonic", "perfect/"}
    assert methods["perfect/"]["l1"] == 0
    assert methods["rigatino:diffusion"].keys() == methods["rigatino"].keys()
    assert methods["rigatino:diffusion"]["psnr"] != methods["rigatino"]["psnr"]


def test_summary_keeps_its_stored_keys(summary):
    assert list(summary["by_set"]) == ["boxes", "cracks"]
    assert list(summary["scs_by_period"]) == ["1800s"]
    assert "00–10%" in summary["by_hole_share"]
    assert summary["cases"][0]["hole_share"] == pytest.approx(1 / 12)


def test_report_escapes_file_names(report_directory):
    page = (report_directory / "evaluation.html").read_text()
    assert "&lt;b&gt;.png" in page
    assert page.count("<img") == 3


def test_interval_metrics_on_known_inputs():
    errors = np.linspace(0, 1, 1000)
    assert metrics.compute_sparsification_curve(errors, errors) == pytest.approx(metrics.RETAINED_FRACTIONS, abs=0.01)
    assert metrics.compute_calibration_error(errors, np.full(1000, 0.9)) == pytest.approx(0)
    assert metrics.compute_calibration_error(errors, np.repeat([1.0, 0.8], 500)) == pytest.approx(0.1)


def test_damage_size_is_the_inscribed_diameter():
    mask = np.zeros((300, 300), bool)
    mask[5:8, 5:200] = mask[100:170, 100:200] = True
    assert np.bincount(metrics.classify_damage_sizes(mask)).tolist() == [585, 0, 7000]


def test_lpips_weights_match_the_vgg_stages():
    assert [weights.shape[1] for weights in load_channel_weights()] == [64, 128, 256, 512, 512]


@pytest.mark.parametrize(("ratings", "alignment", "correlation"), [([5, 3, 1], 1, 1), ([1, 3, 5], 1 / 3, -1)])
def test_alignment_of_ratings_with_uncertainty(tmp_path, ratings, alignment, correlation):
    entries = [{"uncertainty": 0.15 * index, "rating": rating} for index, rating in enumerate(ratings)]
    path = tmp_path / "ratings.json"
    path.write_text(json.dumps({"format_version": 1, "ratings": entries}), encoding="utf-8-sig")
    expected = {"ratings": 3, "alignment": alignment, "rank_correlation": correlation}
    assert compute_alignment([path]) == pytest.approx(expected)
