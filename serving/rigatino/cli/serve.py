"""`rigatino serve`."""

import argparse
import os


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_server_arguments(parser)
    parser.add_argument("--port", type=int, default=3000, help="(default: %(default)s)")


def run(arguments: argparse.Namespace) -> None:
    from rigatino.service.server import serve

    export_triton_url(arguments)
    serve(arguments.host, arguments.port)


def add_server_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--host", default="127.0.0.1", help="address to listen on (default: %(default)s)")
    parser.add_argument("--triton", metavar="HOST:PORT", help="run the networks on Triton, at this gRPC address")


def export_triton_url(arguments: argparse.Namespace) -> None:
    """Worker processes read their settings from the environment."""
    if arguments.triton:
        os.environ["RIGATINO_TRITON_URL"] = arguments.triton
