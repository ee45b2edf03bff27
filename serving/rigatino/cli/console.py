"""Progress bars and warnings, on standard error."""

import sys
import time
from collections import Counter
from collections.abc import Generator, Iterable, Iterator
from contextlib import ExitStack, closing, contextmanager
from typing import TYPE_CHECKING, Any

from rigatino.context import ProgressCallback

if TYPE_CHECKING:
    from rigatino.batch.runner import Outcome

_PROGRESS_DELAY_SECONDS = 1


def print_warnings(warnings: Iterable[str]) -> None:
    for warning in warnings:
        print(f"warning: {warning}", file=sys.stderr)


@contextmanager
def show_progress() -> Iterator[ProgressCallback]:
    """Yields a callback. The bar appears once a request has run for a second, so a small one never imports tqdm."""
    start, bar = time.monotonic(), None

    def update_bar(progress: float) -> None:
        nonlocal bar
        if time.monotonic() - start >= _PROGRESS_DELAY_SECONDS:
            if bar is None:
                bar = stack.enter_context(_create_bar(total=1, bar_format="{l_bar}{bar}| {elapsed}", miniters=0))
            bar.update(progress - bar.n)

    with ExitStack() as stack:
        yield update_bar


def count_outcomes(outcomes: Generator[Outcome], image_count: int) -> Counter[str]:
    """Consumes a directory run with a progress bar. The keys are "done", "resumed", "failed" and "review"."""
    counts: Counter[str] = Counter()
    with closing(outcomes), _create_bar(total=image_count, unit="image") as bar:
        for entry, resumed in outcomes:
            counts["resumed" if resumed else entry.status] += 1
            counts["review"] += bool(entry.regions_to_review)
            if entry.message and not resumed:
                label = "failed" if entry.status == "failed" else "warning"
                bar.write(f"{label}: {entry.image}: {entry.message}", sys.stderr)
            bar.update()
    return counts


def _create_bar(**options: Any) -> Any:
    from tqdm import tqdm

    return tqdm(mininterval=0.2 if sys.stderr.isatty() else 10, **options)
