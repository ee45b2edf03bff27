import json

import pytest

from rigatino.errors import SetupError
from rigatino.runtimes.repository import Repository
from tests.helpers.repositories import RELEASED_REPOSITORY

FORMAT_2_MANIFEST = {
    "format_version": 2,
    "model_version": "00000010aaaa",
    "graph_format": "onnx",
    "graphs": {"lama": {"version": "000000ffbbbb", "precisions": ["fp32"]}},
    "generators": {"lama": {"adapter": "onnx", "graph": "lama", "version": "000000ffbbbb", "parameters": {"a": 1}}},
}


def open_manifest(directory, manifest):
    (directory / "manifest.json").write_text(json.dumps(manifest))
    return Repository.open(directory)


def test_format_1_opens():
    repository = Repository.open(RELEASED_REPOSITORY)
    assert {name: entry.version for name, entry in repository.manifest.generators.items()} == {
        "small": repository.version,
        "diffusion": repository.version,
    }
    paths = {repository.get_graph_path(name) for name in repository.manifest.graphs}
    assert paths == set(RELEASED_REPOSITORY.glob("*/*/model.onnx"))


def test_format_2_keys_are_stable(tmp_path):
    repository = open_manifest(tmp_path, FORMAT_2_MANIFEST)
    assert repository.manifest.model_dump() == FORMAT_2_MANIFEST
    assert repository.get_graph_path("lama", "fp16") == tmp_path / "lama/255/model.onnx"
    with pytest.raises(SetupError, match="no graph named 'detector'"):
        repository.get_graph_path("detector")


@pytest.mark.parametrize(
    ("manifest", "message"),
    [
        ({"format_version": 3}, "newer format"),
        ({"format_version": 1}, "corrupt"),
        ([], "corrupt"),
        (FORMAT_2_MANIFEST | {"graphs": {"../lama": FORMAT_2_MANIFEST["graphs"]["lama"]}}, "corrupt"),
    ],
)
def test_unusable_manifest_is_rejected(tmp_path, manifest, message):
    with pytest.raises(SetupError, match=message):
        open_manifest(tmp_path, manifest)
