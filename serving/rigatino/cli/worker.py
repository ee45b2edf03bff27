"""`rigatino worker`."""

import argparse

from rigatino.cli.serve import add_server_arguments, export_triton_url


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_server_arguments(parser)
    parser.add_argument("--port", type=int, help="serve /metrics on this port")


def run(arguments: argparse.Namespace) -> None:
    from rigatino.service.jobs.worker import run_worker

    export_triton_url(arguments)
    run_worker(arguments.host, arguments.port)
