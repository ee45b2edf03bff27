import os

import pytest
from hypothesis import settings

import rigatino
from tests.helpers.processes import start_server

settings.register_profile("quick", max_examples=25, deadline=None, derandomize=True, database=None)
settings.load_profile("quick")

for name in list(os.environ):
    if name.startswith("RIGATINO_"):
        del os.environ[name]


@pytest.fixture(scope="session")
def inpainter():
    return rigatino.Inpainter()


@pytest.fixture(scope="session")
def server(tmp_path_factory):
    with start_server(tmp_path_factory.mktemp("server")) as server:
        yield server
