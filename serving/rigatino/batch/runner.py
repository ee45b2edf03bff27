"""Processes every image in a directory. A run can be resumed, and continues after an invalid file."""

import os
from collections.abc import Callable, Generator
from pathlib import Path
from typing import NamedTuple

from rigatino.batch.inputs import InputDirectory, find_previous_uncertainty
from rigatino.batch.journal import (
    REPORT_NAME,
    Journal,
    JournalEntry,
    compute_fingerprint,
    list_disabled_defaults,
    write_report,
)
from rigatino.batch.ledger import OutputLedger
from rigatino.batch.overwrite_checks import check_not_inputs, list_output_paths
from rigatino.errors import InvalidInputError, RigatinoError, SetupError, UnauthorizedError, UnavailableError
from rigatino.imaging.discovery import normalize_name
from rigatino.schemas.options import Options
from rigatino.schemas.output_paths import FORMATS_BY_MEDIA_TYPE, OUTPUT_SUFFIXES, get_output_format
from rigatino.schemas.result import MaskResult, Result
from rigatino.storage import write_files


class Outcome(NamedTuple):
    entry: JournalEntry
    resumed: bool = False  # an earlier run's result is still valid


class BatchRunner:
    """`inpaint` is the method of an `Inpainter` or a `Client`."""

    def __init__(
        self,
        inpaint: Callable[..., Result],
        inputs: InputDirectory,
        output_directory: Path,
        options: Options,
        use_previous_uncertainty: bool = True,
    ) -> None:
        self._inpaint, self._inputs, self._output_directory, self._options = inpaint, inputs, output_directory, options
        self._use_previous_uncertainty = use_previous_uncertainty
        self._output_names: set[str] = set()
        output_directory.mkdir(parents=True, exist_ok=True)
        self._journal, self._ledger = Journal(output_directory), OutputLedger(output_directory)

    def run(self) -> Generator[Outcome]:
        """Processes the images in order. The report is written even if the run is interrupted."""
        entries = []
        try:
            for image_path in self._inputs.image_paths:
                outcome = _catch_failure(self._process_image, self._inputs, image_path)
                if not outcome.resumed:
                    self._journal.append(outcome.entry)
                entries.append(outcome.entry)
                yield outcome
        finally:
            write_report(self._output_directory / REPORT_NAME, entries)

    def _process_image(self, image_path: Path, name: str) -> Outcome:
        files = self._inputs.find_files(image_path)
        if self._use_previous_uncertainty and (uncertainty_path := find_previous_uncertainty(image_path)):
            files["previous_uncertainty"] = uncertainty_path
        fingerprint = compute_fingerprint(files, self._options)
        previous = self._journal.entries.get(name)
        if previous and previous.is_current(fingerprint, self._options):
            paths = list_output_paths(self._output_directory / previous.output, self._options)
            if all(path.exists() for path in paths):
                self._output_names.update(map(normalize_name, paths))
                return Outcome(previous, resumed=True)
        result = self._inpaint(**files, **self._options.model_dump(exclude_unset=True))
        entry = JournalEntry(
            image=name,
            status="done",
            fingerprint=fingerprint,
            disabled_defaults=list_disabled_defaults(self._options),
            output=_replace_invalid_utf8(self._save_result(image_path, result).as_posix()),
            mean_uncertainty=round(result.mean_uncertainty, 5),
            worst_region_uncertainty=max((region.uncertainty for region in result.regions), default=0),
            regions=len(result.regions),
            regions_to_review=sum(region.needs_review for region in result.regions),
            masked_pixel_count=result.masked_pixel_count,
            model_version=result.model_version,
            message=" ".join(result.warnings),
        )
        return Outcome(entry)

    def _save_result(self, image_path: Path, result: Result) -> Path:
        """Returns the output image's path, relative to the output directory."""
        output_format, suffix = FORMATS_BY_MEDIA_TYPE[result.media_type], image_path.suffix
        if get_output_format(image_path) != output_format:
            suffix = OUTPUT_SUFFIXES[output_format][0]
        output = self._inputs.get_output_name(image_path, suffix)
        files = result.get_output_files(self._output_directory / output)
        check_not_inputs(files, self._inputs.file_ids)
        if not self._output_names.isdisjoint(map(normalize_name, files)):
            raise InvalidInputError(f"A file of {output} has the same name as another image's output. Rename one.")
        self._ledger.claim_files(files)
        self._output_names.update(map(normalize_name, write_files(files)))
        return output


def create_masks(
    create_mask: Callable[..., MaskResult], inputs: InputDirectory, output_directory: Path, options: Options
) -> Generator[Outcome]:
    """Writes NAME.png for each image. An existing file is kept, because users correct masks by hand."""

    def process_image(image_path: Path, name: str) -> Outcome:
        output_path = output_directory / inputs.get_output_name(image_path, ".png")
        if output_path.exists():
            return Outcome(JournalEntry(image=name, status="done"), resumed=True)
        result = create_mask(**inputs.find_files(image_path), **options.model_dump(exclude_unset=True))
        result.save(output_path)
        return Outcome(JournalEntry(image=name, status="done", message=" ".join(result.warnings)))

    return (_catch_failure(process_image, inputs, image_path) for image_path in inputs.image_paths)


def _catch_failure(process_image: Callable[[Path, str], Outcome], inputs: InputDirectory, image_path: Path) -> Outcome:
    name = _replace_invalid_utf8(image_path.relative_to(inputs.directory).as_posix())
    try:
        return process_image(image_path, name)
    except SetupError, UnauthorizedError, UnavailableError:
        raise  # every other image would fail in the same way
    except (RigatinoError, OSError, MemoryError) as error:
        return Outcome(
            JournalEntry(image=name, status="failed", message=_replace_invalid_utf8(str(error)) or "Out of memory.")
        )


def _replace_invalid_utf8(text: str) -> str:
    """File names need not be valid UTF-8, but the journal and the report must be."""
    return os.fsencode(text).decode(errors="replace")
