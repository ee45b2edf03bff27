"""`rigatino inpaint`."""

import argparse
import sys
from pathlib import Path

from rigatino.batch.inputs import InputDirectory, find_previous_uncertainty
from rigatino.batch.overwrite_checks import check_not_inputs, get_file_id, list_output_paths
from rigatino.cli.console import count_outcomes, print_warnings, show_progress
from rigatino.cli.requests import add_request_arguments, create_backend, parse_request
from rigatino.errors import InvalidInputError
from rigatino.schemas.options import Options
from rigatino.schemas.output_paths import FORMATS_BY_SUFFIX, get_output_format
from rigatino.storage import write_files


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_request_arguments(parser, Options.model_fields)
    parser.add_argument(
        "--jobs",
        action=argparse.BooleanOptionalAction,
        help="with --url, submit asynchronous jobs (default: from 1 MP)",
    )
    group = parser.add_mutually_exclusive_group()
    group.add_argument(
        "--previous-uncertainty", type=Path, help="of the result being edited (default: IMAGE's own .uncertainty.png)"
    )
    group.add_argument("--no-previous-uncertainty", action="store_true", help="ignore IMAGE's own .uncertainty.png")


def run(arguments: argparse.Namespace) -> int:
    paths, options = parse_request(arguments)
    process = _inpaint_directory if paths["image"].is_dir() else _inpaint_file
    return process(arguments, paths, options)


def _inpaint_file(arguments: argparse.Namespace, paths: dict[str, Path], options: Options) -> int:
    output, output_format = arguments.output, get_output_format(arguments.output)
    if output_format is None or output.is_dir():
        raise InvalidInputError(f"For one image, -o is a file ending in {', '.join(FORMATS_BY_SUFFIX)}, not {output}.")
    if options.format not in (None, output_format):
        raise InvalidInputError(f"--format {options.format} does not match the name {output.name}. Omit --format.")
    use_default = not (arguments.previous_uncertainty or arguments.no_previous_uncertainty)
    if use_default and (uncertainty_path := find_previous_uncertainty(paths["image"], output)):
        paths["previous_uncertainty"] = uncertainty_path
        print(f"Using {uncertainty_path} as --previous-uncertainty.", file=sys.stderr)
    input_ids = set(map(get_file_id, paths.values()))
    check_not_inputs(list_output_paths(output, options), input_ids)
    backend = create_backend(arguments, options)
    fields = options.model_dump(exclude_unset=True) | {"format": output_format} | paths
    with show_progress() as on_progress:
        result = backend.inpaint(on_progress=on_progress, **fields)
    print_warnings(result.warnings)
    files = result.get_output_files(output)
    check_not_inputs(files, input_ids)
    print(f"Wrote {', '.join(map(str, write_files(files)))}.")
    review_count = sum(region.needs_review for region in result.regions)
    print(
        f"Mean uncertainty {result.mean_uncertainty:.3f}; {review_count} of {len(result.regions)} regions need review."
    )
    return 0


def _inpaint_directory(arguments: argparse.Namespace, paths: dict[str, Path], options: Options) -> int:
    from rigatino.batch.runner import REPORT_NAME, BatchRunner

    if arguments.previous_uncertainty:
        raise InvalidInputError("--previous-uncertainty is for one image. In a directory, each image's own is used.")
    inputs = InputDirectory(paths.pop("image"), paths, arguments.output)
    inpaint = create_backend(arguments, options).inpaint
    runner = BatchRunner(inpaint, inputs, arguments.output, options, not arguments.no_previous_uncertainty)
    counts = count_outcomes(runner.run(), len(inputs.image_paths))
    print(
        f"{counts['done']} filled, {counts['resumed']} already done, {counts['failed']} failed; "
        f"{counts['review']} need review. Report: {arguments.output / REPORT_NAME}"
    )
    return 1 if counts["failed"] else 0
