import sys
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from rigatino.cli.main import main
from tests.helpers.directories import write_files
from tests.helpers.images import create_box_mask, create_photo, encode_image
from tests.helpers.processes import create_environment, run_command

IMAGE = encode_image(create_photo())
MASK = encode_image(create_box_mask(96, 128))


@pytest.fixture(autouse=True)
def input_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_files(".", {"a.png": IMAGE, "m.png": MASK})


@pytest.mark.parametrize("remote", [False, True])
def test_output_files_equal_the_python_result(inpainter, request, remote):
    write_files(".", {"a.jpg": encode_image(create_photo(), "JPEG")})
    expected = inpainter.inpaint("a.jpg", "m.png", format="png", grow_mask=2)
    url = f"--url {request.getfixturevalue('server').url}" if remote else ""
    assert main(f"inpaint a.jpg m.png -o new/out.png --grow-mask 2 --maps review --report {url}".split()) == 0
    assert Path("new/out.png").read_bytes() == expected.image
    assert Path("new/out.uncertainty.png").read_bytes() == expected.uncertainty
    assert Image.open("new/out.review.png").size == (128, 96)
    assert expected.model_version in Path("new/out.report.html").read_text()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("a.png m.png -o a.png", "never overwritten"),
        ("a.png m.png -o link.png", "never overwritten"),
        ("a.png x.uncertainty.png -o x.png", "never overwritten"),
        ("a.png m.png -o out.bmp", ".png, .jpg"),
        ("a.png m.png -o out.png --format jpeg", "does not match"),
        ("a.png m.png -o out.png --samples many", "samples 'many'"),
        ("a.png m.png -o a.png/out.png", "a.png"),
        ("missing.png m.png -o out.png", "missing.png"),
        ("a.png . -o out.png", "not a file"),
        (". m.png -o .", "never overwritten"),
    ],
)
def test_invalid_arguments_print_an_error_and_change_no_input(capsys, arguments, message):
    files = {"a.png": IMAGE, "m.png": MASK, "x.uncertainty.png": MASK}
    write_files(".", files)
    Path("link.png").symlink_to("a.png")
    assert main(["inpaint", *arguments.split()]) == 1
    assert message in capsys.readouterr().err
    assert {name: Path(name).read_bytes() for name in files} == files


def test_requested_gpu_is_not_replaced_by_the_cpu(monkeypatch, capsys):
    monkeypatch.setenv("RIGATINO_DEVICE", "cuda")
    monkeypatch.setattr("onnxruntime.get_available_providers", lambda: ["CPUExecutionProvider"])
    assert main(["inpaint", "a.png", "m.png", "-o", "out.png"]) == 1
    assert "onnxruntime-gpu" in capsys.readouterr().err


def test_training_command_does_not_load_server_settings():
    environment = create_environment(queue=-1, api_keys="")
    assert "--network" in run_command(sys.executable, "-m", "rigatino", "train", "--help", env=environment)


def read_filled_pixels(name):
    return np.array(Image.open(f"{name}.uncertainty.png")) > 0


@pytest.mark.parametrize(("flag", "keeps_first_fill"), [("", True), ("--no-previous-uncertainty", False)])
def test_input_brings_its_own_uncertainty(flag, keeps_first_fill):
    assert main(["inpaint", "a.png", "m.png", "-o", "first.png", "--metadata", "strip"]) == 0
    assert main(f"inpaint first.png -o second.png --boxes 0,0,9,9 {flag}".split()) == 0
    assert read_filled_pixels("second")[read_filled_pixels("first")].all() == keeps_first_fill


def test_uncertainty_of_a_result_is_not_attributed_to_its_source_of_the_same_name():
    for _ in range(2):
        assert main(["inpaint", "a.png", "m.png", "-o", "a.jpg"]) == 0
    for suffix, keeps_first_fill in ((".png", False), (".jpg", True)):
        assert main(f"inpaint a{suffix} -o second.png --boxes 0,0,9,9".split()) == 0
        assert read_filled_pixels("second")[read_filled_pixels("a")].all() == keeps_first_fill


@pytest.mark.parametrize(
    ("flag", "is_inverted"),
    [
        ("--invert-mask", True),
        ("--invert-mask true", True),
        ("--invert-mask=false", False),
        ("--no-invert-mask", False),
    ],
)
def test_mask_command_obeys_each_spelling_of_invert_mask(flag, is_inverted):
    assert main(f"mask {flag} a.png m.png -o out.png --grow-mask 0".split()) == 0
    np.testing.assert_array_equal(np.array(Image.open("out.png")) > 0, create_box_mask(96, 128) ^ is_inverted)


def test_progress_bar_reaches_100_percent(monkeypatch, capsys):
    monkeypatch.setattr("rigatino.cli.console._PROGRESS_DELAY_SECONDS", 0)
    assert main(["inpaint", "a.png", "m.png", "-o", "out.png"]) == 0
    assert "100%" in capsys.readouterr().err
