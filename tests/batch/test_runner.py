from pathlib import Path

import numpy as np
from PIL import Image

from rigatino.cli.main import main
from tests.helpers.directories import read_report, write_files
from tests.helpers.images import create_box_mask, create_photo, encode_image

PNG = encode_image(create_photo(name="chelsea"))
JPEG = encode_image(create_photo(), "JPEG")
MASK = encode_image(create_box_mask(96, 128))
COMMAND = ["inpaint", "in", "masks", "-o", "out"]


def test_images_are_paired_by_name_and_reported_by_uncertainty():
    write_files("in", {"IMG_1.JPG": JPEG, "sub/é.png": PNG, "=sum.png": PNG, "._IMG_1.JPG": b"x", "Thumbs.db": b"x"})
    write_files("masks", dict.fromkeys(["img_1.png", "sub/e\u0301_MASK.png", "=sum.png"], MASK))
    assert main(COMMAND) == 0
    rows = read_report("out")
    assert {row["output"] for row in rows} == {"IMG_1.JPG", "sub/é.png", "'=sum.png"}
    uncertainties = [float(row["mean_uncertainty"]) for row in rows]
    assert uncertainties == sorted(uncertainties, reverse=True)


def test_run_continues_after_failures_and_reports_them_first(capsys):
    gif = encode_image(create_photo(), "GIF")
    write_files("in", {"a.png": PNG, "no_pair.png": PNG, "old.gif": gif, "truncated.png": PNG[:999]})
    write_files("masks", dict.fromkeys(["a.png", "old.png", "truncated.png"], MASK))
    assert main(COMMAND) == 1
    assert "1 filled, 0 already done, 3 failed" in capsys.readouterr().out
    assert [row["picture"] for row in read_report("out")] == ["no_pair.png", "old.gif", "truncated.png", "a.png"]


def test_second_run_processes_only_failed_changed_or_missing_results(capsys):
    write_files("in", {"done.png": PNG, "changed.png": PNG, "missing.png": PNG, "failed.png": PNG[:999]})
    write_files("masks", dict.fromkeys(["done.png", "changed.png", "missing.png", "failed.png"], MASK))
    assert main(COMMAND) == 1
    write_files("in", {"failed.png": PNG, "changed.png": encode_image(create_photo())})
    Path("out/missing.uncertainty.png").unlink()
    assert main(COMMAND) == 0
    assert "3 filled, 1 already done, 0 failed" in capsys.readouterr().out


def test_changed_options_invalidate_results(capsys):
    write_files(".", {"in/a.png": PNG, "masks/a.png": MASK})
    assert main(COMMAND) == 0
    assert main([*COMMAND, "--mode", "fast"]) == 0
    assert capsys.readouterr().out.count("1 filled") == 2


def test_single_mask_with_the_output_inside_the_input_directory():
    write_files("in", {"a.png": PNG, "a.jpg": JPEG, "mask.png": MASK})
    for _ in range(2):
        assert main(["inpaint", "in", "in/mask.png", "-o", "in/out", "--format", "png"]) == 0
    assert sorted(row["output"] for row in read_report("in/out")) == ["a.jpg.png", "a.png.png"]


def test_ambiguous_mask_in_the_image_directory_fails_one_image():
    write_files("in", {"a.png": PNG, "b.png": PNG} | dict.fromkeys(["a_mask.png", "b_mask.png", "b-mask.png"], MASK))
    assert main(["inpaint", "in", "in", "-o", "out"]) == 1
    failed, done = read_report("out")
    assert done["output"] == "a.png"
    assert "b-mask.png and b_mask.png" in failed["message"]


def test_results_of_an_earlier_run_are_edited_with_their_own_uncertainty():
    write_files(".", {"in/a.png": PNG, "masks/a.png": MASK})
    assert main([*COMMAND, "--maps", "heatmap,mask"]) == 0
    assert main(["inpaint", "out", "-o", "again", "--boxes", "-10,-10,-2,-2", "--grow-mask", "0"]) == 0
    assert [row["picture"] for row in read_report("again")] == ["a.png"]
    expected = np.array(Image.open("out/a.uncertainty.png")) > 0
    expected[-10:-2, -10:-2] = True
    np.testing.assert_array_equal(np.array(Image.open("again/a.uncertainty.png")) > 0, expected)


def test_protect_masks_are_paired_by_name():
    write_files(".", {"in/a.png": PNG, "in/b.png": PNG, "in/keep/a.png": MASK})
    assert main(["inpaint", "in", "-o", "out", "--boxes", "50,20,110,70", "--protect", "in/keep"]) == 1
    failed, done = read_report("out")
    assert "No protect" in failed["message"]
    filled = np.array(Image.open(f"out/{done['output']}")) != create_photo(name="chelsea")
    assert filled.any()
    assert not filled[create_box_mask(96, 128)].any()


def test_mask_command_keeps_existing_masks_and_its_output_pairs_with_the_images(capsys):
    write_files(".", {"in/a.png": PNG, "in/a.jpg": JPEG, "in/b.jpg": JPEG, "masks/b.png": MASK})
    assert main(["mask", "in", "-o", "masks", "--boxes", "0,0,10,5", "--grow-mask", "0"]) == 0
    assert "2 written, 1 already exist" in capsys.readouterr().out
    assert main([*COMMAND, "--grow-mask", "0"]) == 0
    pixel_counts = {row["picture"]: int(row["hole_pixels"]) for row in read_report("out")}
    assert pixel_counts == {"a.png": 50, "a.jpg": 50, "b.jpg": create_box_mask(96, 128).sum()}
