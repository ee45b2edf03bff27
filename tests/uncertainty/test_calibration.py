import json
from pathlib import Path

import numpy as np
import pytest

import rigatino
from rigatino.models.base import ModelSpec
from rigatino.runtimes.repository import BUNDLED_REPOSITORY, Repository
from rigatino.storage import read_document, write_document
from rigatino.uncertainty.calibration import Calibration, load_calibration
from tests.helpers.images import create_box_mask, create_photo

RELEASED_FILE = Path(__file__).with_name("calibration-0.3.0.json")


def read_calibration(path):
    return read_document(path, Calibration, "the test")


def test_format_1_opens_with_every_value():
    stored, calibration = json.loads(RELEASED_FILE.read_text()), read_calibration(RELEASED_FILE)
    for name, proposal in (("small", "feedback"), ("diffusion", "diffusion")):
        entry = calibration.get_entry(ModelSpec(name, stored["model_version"], ())).model_dump(mode="json")
        assert (entry["image_count"], entry["intervals"]) == (stored["pictures"], stored["intervals"][proposal])


def test_format_2_round_trips(tmp_path):
    calibration = read_calibration(RELEASED_FILE)
    write_document(tmp_path / "copy.json", calibration)
    assert json.loads((tmp_path / "copy.json").read_text())["format_version"] == 2
    assert read_calibration(tmp_path / "copy.json") == calibration


def test_entry_for_another_version_counts_as_unfitted():
    calibration = read_calibration(RELEASED_FILE)
    assert calibration.is_calibrated(ModelSpec("small", "938bc64454e6", ()))
    assert not calibration.is_calibrated(ModelSpec("small", "0123456789ab", ()))
    assert not calibration.is_calibrated(ModelSpec("lama", "938bc64454e6", ()))


@pytest.mark.parametrize("version", ["20208aa75da2", "d5159aa390a9", "938bc64454e6", "72e69558bdca"])
def test_custom_calibration_of_a_release_keeps_its_ratio_to_the_bundled_one(inpainter, version, tmp_path):
    document = json.loads((BUNDLED_REPOSITORY / f"calibration-{version}.json").read_text())
    is_format_1 = document["format_version"] == 1
    for entry in document["intervals" if is_format_1 else "models"].values():
        modes = entry if is_format_1 else entry["intervals"]
        for interval in modes.values():
            interval["textured_factors"] = [1.5 * factor for factor in interval["textured_factors"]]
    path = tmp_path / "custom.json"
    path.write_text(json.dumps(document))
    custom = rigatino.Inpainter(rigatino.Settings(calibration=path))
    for texture, ratio in ((0, 1), (1, 1.5)):
        default, actual = (i.inpaint(create_photo(), create_box_mask(), texture=texture) for i in (inpainter, custom))
        assert np.allclose(actual.uncertainty_array(), np.minimum(ratio * default.uncertainty_array(), 1), atol=1e-4)
    assert any("migrated" in warning for warning in actual.warnings) == (version != Repository.open().version)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("938bc64454e6", "0123456789ab", "version 0123456789ab"),
        ('"format_version": 1', '"format_version": 3', "newer format"),
        ('"pictures"', '"images"', "corrupt"),
    ],
)
def test_unusable_calibration_is_rejected(tmp_path, old, new, message):
    path = tmp_path / "custom.json"
    path.write_text(RELEASED_FILE.read_text().replace(old, new))
    with pytest.raises(rigatino.SetupError, match=message):
        load_calibration(Repository.open(), path)
