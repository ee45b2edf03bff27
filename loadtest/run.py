"""Load tests. Each starts a server on loopback unless --url is given, and exits with 1 if it misses its target.

mix: locust against targets.toml.  overload: five times capacity.  soak: memory over 10,000 requests.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import tomllib
from pathlib import Path

import numpy as np
import psutil

from loadtest.generator import LoadGenerator
from tests.helpers.processes import start_server

DIRECTORY = Path(__file__).parent
REPORT_PATH = Path("runs/loadtest.html")


def run_mix(url, profile):
    targets = tomllib.loads((DIRECTORY / "targets.toml").read_text())[profile]
    REPORT_PATH.parent.mkdir(exist_ok=True)
    flags = [
        f"--locustfile={DIRECTORY}/locustfile.py",
        "--headless",
        "--only-summary",
        f"--host={url}",
        f"--users={targets['users']}",
        f"--run-time={targets['seconds']}",
        "--stop-timeout=60",
        f"--html={REPORT_PATH}",
    ]
    completed = subprocess.run([sys.executable, "-m", "locust", *flags], env=os.environ | {"PROFILE": profile})
    print(f"Report: {REPORT_PATH}")
    return completed.returncode == 0


def run_overload(url):
    generator = LoadGenerator(url)
    rates = {count: generator.measure_throughput(generator.run_closed_loop(count, 160)) for count in (1, 2, 8)}
    peak_rate = max(rates.values())
    print(", ".join(f"{count} clients: {rate:.1f}/s" for count, rate in rates.items()))
    generator = LoadGenerator(url)
    goodput_ratio = generator.measure_throughput(generator.run_open_loop(5 * peak_rate, 20)) / peak_rate
    print(f"Offered {5 * peak_rate:.0f}/s for 20 s: throughput was {goodput_ratio:.0%} of the peak.")
    for status, latencies in generator.latencies_by_status.items():
        print(f"  {status}: {len(latencies)} responses, 95th percentile {1000 * np.quantile(latencies, 0.95):.0f} ms")
    return goodput_ratio >= 0.9 and set(generator.latencies_by_status) <= {200, 429, "probe 200"}


def run_soak(server):
    generator, memory_mb = LoadGenerator(server.url, mode="fast", iterations=1), []
    for _ in range(10):
        generator.measure_throughput(generator.run_closed_loop(4, 1000))
        memory_mb.append(psutil.Process(server.process.pid).memory_info().rss / 1e6)
    print("MB after each 1,000 requests:", *(f"{value:.0f}" for value in memory_mb))
    return set(generator.latencies_by_status) == {200} and memory_mb[-1] < 1.05 * max(memory_mb[:3])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("test", choices=["mix", "overload", "soak"])
    parser.add_argument("--profile", choices=["cpu", "gpu"], default="cpu")
    parser.add_argument("--url", help="your own deployment, for `mix`")
    arguments = parser.parse_args()
    if arguments.url:
        if arguments.test != "mix":
            parser.error("--url applies only to mix")
        return run_mix(arguments.url, arguments.profile)
    with tempfile.TemporaryDirectory() as directory, start_server(Path(directory)) as server:
        match arguments.test:
            case "mix":
                return run_mix(server.url, arguments.profile)
            case "overload":
                return run_overload(server.url)
            case "soak":
                return run_soak(server)


if __name__ == "__main__":
    sys.exit(0 if main() else 1)
