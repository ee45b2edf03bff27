"""Methods that Rigatino is compared with. Each returns an (H, W, 3) uint8 prediction."""

from collections.abc import Callable
from pathlib import Path

import cv2
import numpy as np
from skimage import restoration

from rigatino.errors import InvalidInputError
from rigatino.imaging.discovery import FilePairIndex
from rigatino_training.data.images import find_images, read_rgb
from rigatino_training.evaluation.cases import Case

type Baseline = Callable[[Case], np.ndarray]


def inpaint_telea(case: Case) -> np.ndarray:
    return cv2.inpaint(case.masked_image, case.mask.view(np.uint8), 3, cv2.INPAINT_TELEA)


def inpaint_biharmonic(case: Case) -> np.ndarray:
    prediction = restoration.inpaint_biharmonic(case.masked_image, case.mask, channel_axis=2)
    return np.rint(255 * prediction).astype(np.uint8)


BASELINES: dict[str, Baseline] = {"telea": inpaint_telea, "biharmonic": inpaint_biharmonic}


def create_output_reader(directory: Path) -> Baseline:
    """Reads another tool's outputs, which are named like the images. Each set may have its own subdirectory."""
    index = FilePairIndex(directory, find_images([directory]), "output")

    def read_output(case: Case) -> np.ndarray:
        has_subdirectory = (directory / case.set_name).is_dir()
        path = index.find_match(case.set_name / case.relative_path if has_subdirectory else case.relative_path)
        prediction = read_rgb(path)
        if prediction.shape != case.target.shape:
            raise InvalidInputError(
                f"{path} has the shape {prediction.shape}, but {case.relative_path} has {case.target.shape}."
            )
        return prediction

    return read_output
