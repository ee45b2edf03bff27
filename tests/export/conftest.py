import pytest

from rigatino_export import parity


@pytest.fixture
def use_small_parity_tiles(monkeypatch):
    monkeypatch.setattr(parity, "TILE_SHAPES", [(64, 96)])
