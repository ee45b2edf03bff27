import pytest


@pytest.fixture(autouse=True)
def working_directory(tmp_path, monkeypatch, inpainter):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("rigatino.Inpainter", lambda settings, runtime: inpainter)
    monkeypatch.setattr("rigatino.cli.requests._preload_graphs", lambda settings, options: None)
