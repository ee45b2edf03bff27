"""The journals in tests/released/0.3.0/journals were written by that release."""

import json
import os
from pathlib import Path

import pytest

from rigatino.cli.main import main
from tests.helpers.directories import read_report, write_files
from tests.helpers.processes import ROOT

RELEASED = ROOT / "tests/released/0.3.0/journals"
MODIFICATION_TIME_NS = 1_700_000_000 * 10**9
JOURNAL = Path("out/.rigatino-journal.jsonl")
RUNS = {
    "defaults": ("", ["a.png", "a.uncertainty.png"]),
    "options": (
        "--mode fast --grow-mask 2 --maps review --texture 0.5 --format tiff --redo 6,3,14,11,7",
        ["a.tif", "a.uncertainty.png", "a.review.png"],
    ),
}


@pytest.fixture(autouse=True)
def released_inputs(working_directory):
    for path, name in {"in/a.png": "image.png", "masks/a.png": "mask.png"}.items():
        write_files(".", {path: (RELEASED / name).read_bytes()})
        os.utime(path, ns=(MODIFICATION_TIME_NS, MODIFICATION_TIME_NS))


def run_directory(flags):
    assert main(f"inpaint in masks -o out {flags}".split()) == 0


def restore_released_run(name):
    write_files("out", dict.fromkeys(RUNS[name][1], b"released output"))
    JOURNAL.write_bytes((RELEASED / f"{name}.jsonl").read_bytes())


@pytest.mark.parametrize("name", RUNS)
def test_released_journal_resumes(capsys, name):
    restore_released_run(name)
    run_directory(RUNS[name][0])
    assert "0 filled, 1 already done" in capsys.readouterr().out
    expected = json.loads((RELEASED / f"{name}.jsonl").read_text())
    del expected["format_version"], expected["fingerprint"]
    [row] = read_report("out")
    assert list(row.items()) == [(column, str(value)) for column, value in expected.items()]


@pytest.mark.parametrize("name", RUNS)
def test_new_journal_has_the_released_fingerprint_and_keys(name):
    run_directory(RUNS[name][0])
    actual, expected = json.loads(JOURNAL.read_text()), json.loads((RELEASED / f"{name}.jsonl").read_text())
    assert actual["fingerprint"] == expected["fingerprint"]
    assert actual.keys() >= expected.keys()


def test_truncated_last_line_is_ignored(capsys):
    restore_released_run("defaults")
    JOURNAL.write_text(JOURNAL.read_text() + '\n{"format_version":1,"finger')
    run_directory("")
    assert "1 already done" in capsys.readouterr().out


def test_released_run_matches_the_flags_that_restore_its_defaults(capsys):
    restore_released_run("defaults")
    run_directory("--grow-mask 0 --no-invert-mask")
    assert "1 already done" in capsys.readouterr().out


@pytest.mark.parametrize("flags", ["--grow-mask 0", "--no-invert-mask", "--boxes 0,0,2,2", "--protect masks"])
def test_new_option_invalidates_a_result_unless_it_has_its_default(capsys, flags):
    run_directory("")
    run_directory("--grow-mask auto --model auto --detect-sensitivity 0.5")
    run_directory(flags)
    assert [line[:8] for line in capsys.readouterr().out.splitlines()] == ["1 filled", "0 filled", "1 filled"]


def test_released_outputs_are_overwritten():
    restore_released_run("defaults")
    run_directory("--seed 1")
    assert Path("out/a.uncertainty.png").read_bytes().startswith(b"\x89PNG")
