from contextlib import ExitStack

import pytest

from tests.helpers.editor import DESKTOP, PHONE, Editor, launch_browser
from tests.helpers.processes import start_server
from tests.helpers.stub_sam import install_stub_sam


@pytest.fixture(scope="package")
def browser():
    with launch_browser() as browser:
        yield browser


@pytest.fixture(scope="package")
def protected_server(tmp_path_factory):
    """A server with the API key "secret", and with a stand-in for SAM that selects an ellipse around each click."""
    directory = tmp_path_factory.mktemp("protected_server")
    with start_server(directory, api_keys="secret", model_repository=install_stub_sam(directory / "models")) as server:
        yield server


@pytest.fixture
def start_editor(browser, server):
    """Return a function that opens the editor in a new browser profile.

    Every test also checks that the page raised no error and contacted no other host.
    """
    editors = []
    with ExitStack() as contexts:

        def start(device=DESKTOP, url=server.url):
            editors.append((Editor(contexts.enter_context(browser.new_context(**device)), url), url))
            return editors[-1][0]

        yield start
    for editor, url in editors:
        assert editor.errors == []
        assert [request.url for request in editor.requests if not request.url.startswith((url, "blob:", "data:"))] == []


@pytest.fixture
def editor(start_editor):
    return start_editor()


@pytest.fixture
def phone(start_editor):
    return start_editor(PHONE)
