"""Timing and reporting functions that all benchmarks share."""

import os
import platform
import re
import statistics
import time
from pathlib import Path

_INSTRUCTION_SETS = ("avx2", "avx512f", "avx512_vnni", "avx512_bf16", "amx_bf16")


def measure_median_ms(function, argument_lists, warm_up=True):
    """Call `function` once for each list of arguments, and return the median duration."""
    if warm_up:
        function(*argument_lists[0])
    durations = []
    for arguments in argument_lists:
        start = time.perf_counter()
        function(*arguments)
        durations.append(1000 * (time.perf_counter() - start))
    return statistics.median(durations)


def get_processor_name():
    """Return the processor's model, the usable core count, and the instruction sets that affect inference."""
    path = Path("/proc/cpuinfo")
    fields = dict(re.findall(r"^(.+?)\s*: (.*)$", path.read_text(), re.MULTILINE)) if path.exists() else {}
    name = fields.get("model name") or platform.processor() or platform.machine()
    if "cpu family" in fields:
        name += f" (family {fields['cpu family']}, model {fields['model']})"
    instruction_sets = [flag for flag in _INSTRUCTION_SETS if flag in fields.get("flags", "").split()]
    return ", ".join([name, f"{os.process_cpu_count()} cores", *instruction_sets])


def print_table_header(*columns):
    print()
    print_table_row(*columns)
    print_table_row(*["---"] * len(columns))


def print_table_row(*cells):
    """Print a Markdown row. Floats are rounded to integers, and None is an empty cell."""
    texts = ("" if cell is None else f"{cell:,.0f}" if isinstance(cell, float) else str(cell) for cell in cells)
    print("|", " | ".join(texts), "|", flush=True)
