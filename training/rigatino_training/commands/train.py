"""`rigatino train`."""

import argparse
from pathlib import Path

from rigatino.arguments import add_model_flags, get_model_arguments
from rigatino.validation import validate_fields
from rigatino_training.train.config import LossWeights, TrainConfig
from rigatino_training.train.loop import train_network


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "pictures",
        type=Path,
        nargs="+",
        metavar="IMAGES",
        help="directories of undamaged images; repeat one to weight it",
    )
    parser.add_argument("-o", "--out", type=Path, required=True, help="output directory; a run found there is resumed")
    add_model_flags(parser, TrainConfig, exclude=("image_directories", "output_directory", "losses"))
    parser.add_argument(
        "--loss",
        action="append",
        default=[],
        metavar="NAME=WEIGHT",
        help=f"may be repeated; the names are {', '.join(LossWeights.model_fields)}",
    )


def run(arguments: argparse.Namespace) -> None:
    entries = (entry.partition("=") for entry in arguments.loss)
    weights = {name: value.split(",") if "," in value else value for name, _, value in entries}
    fields = get_model_arguments(arguments, TrainConfig) | {"losses": validate_fields(LossWeights, weights)}
    print(f"The weights are in {train_network(validate_fields(TrainConfig, fields))}.")
