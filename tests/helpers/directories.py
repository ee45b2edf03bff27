"""Input directories and reports of command-line and batch tests."""

import csv
from pathlib import Path


def write_files(directory, files):
    for name, content in files.items():
        path = Path(directory, name)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content)


def read_report(directory):
    with Path(directory, "rigatino-report.csv").open(encoding="utf-8-sig") as file:
        return list(csv.DictReader(file))
