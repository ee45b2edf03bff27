from pathlib import Path

import pytest

from rigatino.cli.main import main
from tests.helpers.directories import read_report, write_files
from tests.helpers.images import create_box_mask, create_photo, encode_image


@pytest.fixture(autouse=True)
def input_files(working_directory):
    image = encode_image(create_photo())
    write_files(".", {"in/a.png": image, "in/b.png": image, "mask.png": encode_image(create_box_mask(96, 128))})


def run_directory(flags=""):
    return main(f"inpaint in mask.png -o out --mode fast {flags}".split())


@pytest.mark.parametrize("name", ["a.png", "a.uncertainty.png", "a.heatmap.png"])
def test_unrelated_file_is_not_overwritten(name):
    write_files("out", {name: b"unrelated"})
    for _ in range(2):
        assert run_directory("--maps heatmap") == 1
    failed, done = read_report("out")
    assert f"{name} was not written by an earlier run" in failed["message"]
    assert done["output"] == "b.png"
    assert {path.name: path.read_bytes() for path in Path("out").glob("a.*")} == {name: b"unrelated"}


def test_retouched_result_is_not_overwritten():
    assert run_directory() == 0
    write_files("out", {"a.png": b"retouched"})
    assert run_directory("--seed 1") == 1
    assert "was modified after" in read_report("out")[0]["message"]
    assert Path("out/a.png").read_bytes() == b"retouched"


def test_files_of_any_earlier_run_are_overwritten_without_the_journal(capsys):
    assert run_directory("--maps heatmap") == 0
    assert run_directory("--texture 0") == 0
    Path("out/.rigatino-journal.jsonl").unlink()
    assert run_directory("--maps heatmap --iterations 1") == 0
    assert capsys.readouterr().out.count("2 filled") == 3
