"""Fits the weights of the style consistency and the review score, and prints them with held-out figures.

    python -m benchmarks.fit_review_score DIRECTORY...

The images must be absent from the training and test sets. Each one is masked and inpainted, and then gets three
deliberately wrong fills: a patch of another image, a flat color, and a blur. In every second image they
are feathered into the inpainted pixels, so that a seam does not reveal them.
"""

import argparse
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
from scipy.optimize import minimize
from scipy.special import expit
from scipy.stats import mannwhitneyu, spearmanr

import rigatino
from rigatino.context import RequestContext
from rigatino.geometry import compute_distance_transform
from rigatino.imaging.discovery import list_images
from rigatino.imaging.image import RGB
from rigatino.pipeline.region_statistics import REVIEW_BLUR_SIGMA, measure_mean_uncertainty, measure_review_features
from rigatino.pipeline.style_consistency import measure_style_features
from rigatino_training.data.images import read_rgb
from rigatino_training.data.synthetic_masks import draw_blobs, draw_flaking, draw_large, draw_strokes, draw_tears

MASK_GENERATORS = (draw_blobs, draw_strokes, draw_blobs, draw_tears, draw_large, draw_flaking, draw_blobs)
GOOD_FILLS, WRONG_FILLS = ("inpainted", "original"), ("foreign", "flat", "blurred")
MIN_PIXEL_COUNT, MAX_REGIONS_PER_IMAGE = 100, 3
# The weight of a wrong fill in the review score's fit, against 1 for an inpainted region.
WRONG_FILL_WEIGHT = 0.05
FEATHER_WIDTH = 4
ERROR_FLOOR = 0.002


class Observation(NamedTuple):
    image_index: int
    kind: str
    style_features: np.ndarray
    review_features: np.ndarray  # the style column is set after its fit
    error: float


def observe_image(engine, image_index, target, foreign):
    rng = np.random.default_rng(image_index)
    mask = MASK_GENERATORS[image_index % len(MASK_GENERATORS)](rng, target.shape[:2])
    pixels = target.copy()
    result = engine.fill(pixels, mask, RGB, rigatino.Options(), RequestContext())
    canvas, regions = result.canvas, result.regions
    mean_uncertainty = measure_mean_uncertainty(regions, result.compute_uncertainty())
    review_features = measure_review_features(canvas, regions, mean_uncertainty, np.ones_like(mean_uncertainty))
    color = rng.integers(256, size=3) if rng.random() < 0.3 else target[mask].mean(0)
    fills = {
        "inpainted": pixels.copy(),
        "original": target,
        "foreign": cv2.resize(foreign, target.shape[1::-1], interpolation=cv2.INTER_AREA),
        "flat": np.full_like(target, color),
        "blurred": cv2.GaussianBlur(target, (0, 0), rng.uniform(3, 10)),
    }
    feathered_opacity = np.minimum(compute_distance_transform(mask) / FEATHER_WIDTH, 1)[..., None]
    largest = np.argsort(regions.pixel_counts)[::-1][:MAX_REGIONS_PER_IMAGE]
    for kind, fill in fills.items():
        opacity = feathered_opacity if kind in WRONG_FILLS and image_index % 2 else mask[..., None].astype(float)
        pixels[...] = np.rint(opacity * fill + (1 - opacity) * fills["inpainted"])
        style_features = measure_style_features(canvas, regions)
        errors = np.abs(cv2.GaussianBlur((pixels.astype(np.float32) - target) / 255, (0, 0), REVIEW_BLUR_SIGMA))
        for index in largest:
            if regions.pixel_counts[index] >= MIN_PIXEL_COUNT:
                error = errors[regions.get_mask(index)].mean()
                yield Observation(image_index, kind, style_features[index], review_features[index], error)


def crop_image(image, index):
    """Alternates between a downsampled image and a crop at its own resolution."""
    if index % 3:
        scale = min(1, (256, 384)[index % 2] / min(image.shape[:2]))
        image = cv2.resize(image, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)
    top, left = (max(0, side - 384) // 2 for side in image.shape[:2])
    return np.ascontiguousarray(image[top : top + 384, left : left + 384])


def add_intercept(features):
    return np.column_stack([np.ones(len(features)), features])


def fit_style_weights(features, is_good):
    """Logistic regression with balanced classes, in which no mismatch can raise the score."""
    sample_weights = np.where(is_good, 1 / is_good.sum(), 1 / (~is_good).sum())

    def compute_loss(weights):
        margins = np.where(is_good, 1, -1) * (features @ weights)
        return sample_weights @ np.logaddexp(0, -margins) + 1e-3 * weights[1:] @ weights[1:]

    bounds = [(None, None)] + [(None, 0)] * (features.shape[1] - 1)
    return minimize(compute_loss, np.zeros(features.shape[1]), bounds=bounds).x


def fit_scores(observations, is_training):
    """Returns the weights and the scores of every observation, for the style and then for the review score."""
    _, kinds, style_features, review_features, errors = map(np.array, zip(*observations, strict=True))
    style_features, review_features = add_intercept(style_features), add_intercept(review_features)
    style_weights = fit_style_weights(style_features[is_training], np.isin(kinds, GOOD_FILLS)[is_training])
    style = expit(style_features @ style_weights)
    review_features[:, 2] = 1 - style
    roots = np.sqrt(
        is_training * np.select([kinds == "inpainted", np.isin(kinds, WRONG_FILLS)], [1, WRONG_FILL_WEIGHT])
    )
    review_weights = np.linalg.lstsq(review_features * roots[:, None], np.log(errors + ERROR_FLOOR) * roots)[0]
    return style_weights, style, review_weights, np.exp(review_features @ review_weights)


def compute_auc(higher, lower):
    return mannwhitneyu(higher, lower).statistic / (len(higher) * len(lower))


def print_report(observations):
    image_indices, kinds, _, _, errors = map(np.array, zip(*observations, strict=True))
    style, review = np.zeros((2, len(observations)))
    for fold in range(5):
        held_out = image_indices % 5 == fold
        _, fold_style, _, fold_review = fit_scores(observations, ~held_out)
        style[held_out], review[held_out] = fold_style[held_out], fold_review[held_out]
    inpainted = kinds == "inpainted"
    print(f"{inpainted.sum()} regions of {len(set(image_indices))} images; five-fold cross-validation by image")
    for good in GOOD_FILLS:
        for wrong in (*((kind,) for kind in WRONG_FILLS), WRONG_FILLS):
            auc = compute_auc(style[kinds == good], style[np.isin(kinds, wrong)])
            print(f"style AUC, {good} above {' + '.join(wrong)}: {auc:.3f}")
    print(
        "median style:", {kind: round(float(np.median(style[kinds == kind])), 2) for kind in GOOD_FILLS + WRONG_FILLS}
    )
    review, errors = review[inpainted], errors[inpainted]
    print(f"review score against measured error: Spearman {spearmanr(review, errors).statistic:.3f}")
    print(f"AUC for an error above 0.1: {compute_auc(review[errors > 0.1], review[errors <= 0.1]):.3f}")
    print(f"above 0.1: {np.mean(review > 0.1):.0%} of scores, {np.mean(errors > 0.1):.0%} of errors")
    style_weights, _, review_weights, _ = fit_scores(observations, np.ones(len(observations), bool))
    print(f"STYLE_WEIGHTS = {tuple(style_weights.round(3).tolist())}")
    print(f"REVIEW_WEIGHTS = {tuple(review_weights.round(3).tolist())}")


def collect_observations(directories):
    paths = [path for directory in directories for path in list_images(directory)]
    images = [crop_image(read_rgb(path), index) for index, path in enumerate(paths)]
    engine = rigatino.Inpainter().engine
    return [
        item for index, image in enumerate(images) for item in observe_image(engine, index, image, images[index - 7])
    ]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directories", type=Path, nargs="+")
    print_report(collect_observations(parser.parse_args().directories))
