"""CPU time of each ONNX graph on one thread. Usage: python -m benchmarks.graphs [REPOSITORY...]"""

import sys
import time
from pathlib import Path

from benchmarks.timing import get_processor_name, print_table_header, print_table_row
from rigatino.models.signatures import TILE_SIZES
from rigatino.runtimes.onnx_runtime import CPU_PRECISION, create_session
from rigatino.runtimes.repository import BUNDLED_REPOSITORY, Repository
from rigatino_export.parity import create_inputs
from rigatino_export.repository_writer import NETWORK_NAMES


def measure_min_cpu_ms(function, *arguments, repeat_count=7, **keywords):
    durations = []
    for _ in range(repeat_count):
        start = time.process_time()
        function(*arguments, **keywords)
        durations.append(1000 * (time.process_time() - start))
    return min(durations)


def main():
    print(get_processor_name())
    print_table_header("repository", "graph", "load, ms", *(f"{size}², ms" for size in TILE_SIZES))
    for directory in map(Path, sys.argv[1:] or [BUNDLED_REPOSITORY]):
        repository = Repository.open(directory)
        for name in filter(repository.has_graph, NETWORK_NAMES):
            path = repository.get_graph_path(name, CPU_PRECISION)
            durations = [measure_min_cpu_ms(create_session, path, thread_count=1, repeat_count=3)]
            session = create_session(path, thread_count=1)
            for size in TILE_SIZES:
                inputs = {key: array[:1] for key, array in create_inputs(NETWORK_NAMES[name], (size, size)).items()}
                durations.append(measure_min_cpu_ms(session.run, None, inputs))
            print_table_row(directory, f"{name}/{path.name}", *(f"{duration:.1f}" for duration in durations))


if __name__ == "__main__":
    main()
