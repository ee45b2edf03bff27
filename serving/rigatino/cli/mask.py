"""`rigatino mask`."""

import argparse

from rigatino.batch.inputs import InputDirectory
from rigatino.batch.overwrite_checks import check_not_inputs, get_file_id
from rigatino.batch.runner import create_masks
from rigatino.cli.console import count_outcomes, print_warnings
from rigatino.cli.requests import add_request_arguments, create_backend, parse_request
from rigatino.schemas.options import MASK_FIELDS


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_request_arguments(parser, MASK_FIELDS)


def run(arguments: argparse.Namespace) -> int:
    paths, options = parse_request(arguments)
    create_mask = create_backend(arguments).create_mask
    if paths["image"].is_dir():
        inputs = InputDirectory(paths.pop("image"), paths, arguments.output)
        counts = count_outcomes(create_masks(create_mask, inputs, arguments.output, options), len(inputs.image_paths))
        print(f"{counts['done']} written, {counts['resumed']} already exist, {counts['failed']} failed.")
        return 1 if counts["failed"] else 0
    check_not_inputs([arguments.output], set(map(get_file_id, paths.values())))
    result = create_mask(**paths | options.model_dump(exclude_unset=True))
    print_warnings(result.warnings)
    result.save(arguments.output)
    print(f"Wrote {arguments.output}.")
    return 0
