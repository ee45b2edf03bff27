"""The peers that Rigatino is timed against. Random weights take the same time as trained ones."""

from functools import partial

import cv2
import torch
from spandrel.architectures.LaMa import LaMa

from benchmarks.timing import measure_median_ms
from rigatino_training.data.images import read_rgb


def create_lama_runner(side):
    """Return a function that runs Big LaMa's forward pass in torch on a square of `side` pixels, already warmed up."""
    inputs = torch.rand(1, 3, side, side), (torch.rand(1, 1, side, side) > 0.7).float()
    run_lama = partial(torch.inference_mode()(LaMa(in_nc=4).eval().forward), *inputs)
    run_lama()
    return run_lama


def measure_telea_ms(file_pairs):
    cases = [(read_rgb(image), (read_rgb(mask)[..., 0] > 127).view("uint8")) for image, mask in file_pairs]
    return measure_median_ms(lambda pixels, mask: cv2.inpaint(pixels, mask, 3, cv2.INPAINT_TELEA), cases)
