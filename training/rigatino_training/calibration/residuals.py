"""Masks held-out images, inpaints them as the service would, and samples errors with their uncertainty components."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import product
from pathlib import Path
from typing import NamedTuple, get_args

import cv2
import numpy as np
from tqdm import tqdm

from rigatino.context import RequestContext
from rigatino.geometry import Mask
from rigatino.imaging.image import RGB
from rigatino.pipeline.engine import Engine
from rigatino.runtimes.base import Runtime, Tensors
from rigatino.schemas.options import Mode, Options
from rigatino_training.data.images import read_rgb
from rigatino_training.data.synthetic_masks import MASK_GENERATORS

MIN_IMAGE_SIDE = 32
_SAMPLE_COUNT = 3000
# Thick masks get larger crops, so that they reach the reduced scale levels.
_THICK_CROP_SIDE, _THIN_CROP_SIDE = 2048, 464
_THICK_DAMAGE = ("blobs", "large", "border", "blobs", "large")
_THIN_DAMAGE = ("strokes", "cracks", "tears", "flaking")


class Configuration(NamedTuple):
    model_name: str
    mode: Mode
    texture: int  # 0 or 1


class Residuals(NamedTuple):
    """A sample of masked pixels. Errors and components are fractions of the full range."""

    errors: np.ndarray  # (N, 3), absolute
    components: np.ndarray  # (N, len(UncertaintyComponent))
    strata: np.ndarray  # (N,)

    @classmethod
    def concatenate(cls, samples: Sequence[Residuals]) -> Residuals:
        return cls(*map(np.concatenate, zip(*samples, strict=True)))


class _CaseContext(RequestContext):
    def __init__(self) -> None:
        super().__init__()
        self.graph_outputs: dict[tuple[object, ...], Tensors] = {}


class CachingRuntime:
    """Reuses graph outputs among the configurations of one case, which mostly have the same inputs."""

    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime
        self.description, self.check_ready = runtime.description, runtime.check_ready
        self.uses_gpu = runtime.uses_gpu
        self.batch_size, self.max_concurrency = runtime.batch_size, runtime.max_concurrency

    def run(self, graph_name: str, inputs: Tensors, output_names: Sequence[str], context: RequestContext) -> Tensors:
        if not isinstance(context, _CaseContext):
            return self._runtime.run(graph_name, inputs, output_names, context)
        key = graph_name, *output_names, *((values.shape, hash(values.tobytes())) for values in inputs.values())
        if key not in context.graph_outputs:
            context.graph_outputs[key] = self._runtime.run(graph_name, inputs, output_names, context)
        return {name: values.copy() for name, values in context.graph_outputs[key].items()}


def collect_residuals(
    engine: Engine, paths: Sequence[Path], model_names: Sequence[str], case_count: int, worker_count: int
) -> dict[Configuration, list[Residuals]]:
    """Returns one entry per image for each configuration. `engine` should use a CachingRuntime."""
    collect = partial(_collect_image_residuals, engine, model_names, case_count)
    residuals = defaultdict(list)
    with ThreadPoolExecutor(worker_count) as executor:
        results = executor.map(collect, paths, range(len(paths)), buffersize=4 * worker_count)
        for result in tqdm(results, total=len(paths), unit="image", mininterval=5, disable=not paths):
            for configuration, samples in result.items():
                residuals[configuration].append(Residuals.concatenate(samples))
    return residuals


def _collect_image_residuals(
    engine: Engine, model_names: Sequence[str], case_count: int, path: Path, image_index: int
) -> dict[Configuration, list[Residuals]]:
    rng = np.random.default_rng(image_index)
    residuals = defaultdict(list)
    for target, mask in _generate_cases(
        read_rgb(path), range(image_index * case_count, (image_index + 1) * case_count), rng
    ):
        indices = rng.choice(np.flatnonzero(mask), _SAMPLE_COUNT)
        option_values, context = _sample_options(rng), _CaseContext()
        for name, mode, texture in product(model_names, get_args(Mode), (0, 1)):
            options = Options.parse(option_values | {"model": name, "mode": mode, "texture": texture})
            prediction = target.copy()
            fill = engine.fill(prediction, mask, RGB, options, context)
            errors = prediction.reshape(-1, 3)[indices].astype(np.float32) - target.reshape(-1, 3)[indices]
            sample = Residuals(np.abs(errors) / 255, *fill.sample_components(indices))
            residuals[Configuration(name, mode, texture)].append(sample)
    return residuals


def _generate_cases(
    image: np.ndarray, case_indices: range, rng: np.random.Generator
) -> Iterator[tuple[np.ndarray, Mask]]:
    """Yields crops with their masks. Every third mask is thick, so that each image contributes to every stratum."""
    if min(image.shape[:2]) < MIN_IMAGE_SIDE:
        return
    for index in case_indices:
        damage_names, max_side = (_THIN_DAMAGE, _THIN_CROP_SIDE) if index % 3 else (_THICK_DAMAGE, _THICK_CROP_SIDE)
        target = _sample_crop(image, max_side, rng)
        mask = MASK_GENERATORS[damage_names[index % len(damage_names)]](rng, target.shape[:2])
        if 0 < mask.mean() < 1:
            yield target, mask


def _sample_crop(image: np.ndarray, max_side: int, rng: np.random.Generator) -> np.ndarray:
    """Crops at the native resolution or, with probability 0.3, takes 256×256 of the downsampled image."""
    scale = 256 / min(image.shape[:2])
    if rng.random() < 0.3 and scale < 1:
        image, max_side = cv2.resize(image, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA), 256
    top, left = (rng.integers(max(0, side - max_side) + 1) for side in image.shape[:2])
    return np.ascontiguousarray(image[top : top + max_side, left : left + max_side])


def _sample_options(rng: np.random.Generator) -> dict[str, object]:
    """Returns the defaults with probability 0.5, and otherwise random values in each option's range."""
    values: dict[str, object] = {"seed": int(rng.integers(2**31))}
    if rng.random() < 0.5:
        values |= {
            "iterations": int(rng.integers(1, 5)),
            "steps": round(2 ** rng.triangular(1, 1, 4)),
            "samples": int(2 ** rng.uniform(2, 6)),
            "rounds": int(rng.integers(1, 4)),
        }
    return values
