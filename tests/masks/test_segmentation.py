import numpy as np
import pytest

from rigatino import Inpainter, InvalidInputError, Settings
from rigatino.context import RequestContext
from rigatino.masks import segmentation
from rigatino.masks.generators import MaskGenerators
from rigatino.runtimes.onnx_runtime import OnnxRuntime
from rigatino.runtimes.repository import Repository
from tests.helpers.images import create_photo
from tests.helpers.masks import compute_iou, resolve_sources
from tests.helpers.stub_sam import install_stub_sam

PHOTO = create_photo(192, 256)


class CountingRuntime(OnnxRuntime):
    encoder_call_count = 0

    def run(self, graph_name, *arguments):
        self.encoder_call_count += graph_name == segmentation.ENCODER_GRAPH
        return super().run(graph_name, *arguments)


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    return Repository.open(install_stub_sam(tmp_path_factory.mktemp("sam") / "repository"))


@pytest.fixture
def runtime(repository):
    return CountingRuntime(repository, "cpu", 1)


@pytest.fixture
def select(runtime, repository):
    generators = MaskGenerators(runtime, repository)

    def select(image=PHOTO, client_id="", **options):
        context = RequestContext()
        context.client_id = client_id
        return resolve_sources(image, generators=generators, context=context, **options)[0]

    return select


def draw_expected_object(x, y):
    rows, columns = np.indices(PHOTO.shape[:2])
    return np.hypot((rows - y) / 24, (columns - x) / 32) < 1


def test_selection_is_at_the_click_in_image_coordinates(select):
    assert compute_iou(select(select_points="200,50", grow_mask=0), draw_expected_object(200, 50)) > 0.97


def test_default_selection_has_a_margin(select):
    exact, default = select(select_points="200,50", grow_mask=0), select(select_points="200,50")
    assert default[exact].all()
    assert 1.03 < default.sum() / exact.sum() < 1.2


def test_excluded_point_is_removed(select):
    mask = select(select_points="100,100", exclude_points="130,100", grow_mask=0)
    assert compute_iou(mask, draw_expected_object(100, 100) & ~draw_expected_object(130, 100)) > 0.9


def test_invert_mask_selects_the_background(select):
    options = {"select_points": "200,50", "grow_mask": 0}
    assert np.array_equal(select(invert_mask=True, **options), ~select(**options))


def test_embedding_is_reused_only_for_the_same_image_and_client(select, runtime):
    select(select_points="10,10")
    select(select_points="90,90")
    assert runtime.encoder_call_count == 1
    select(client_id="other", select_points="10,10")
    assert runtime.encoder_call_count == 2
    select(PHOTO[::-1], select_points="10,10")
    assert runtime.encoder_call_count == 3


def test_cache_is_bounded_and_one_client_cannot_empty_it():
    cache = segmentation.EmbeddingCache()
    cache.put("quiet", b"image", {})
    for index in range(50):
        cache.put("busy", bytes([index]), {})
    assert cache.get("quiet", b"image") is not None
    for index in range(50):
        cache.put(str(index), b"image", {})
    assert sum(cache.get(str(index), b"image") is not None for index in range(50)) == segmentation.MAX_EMBEDDINGS


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"select_points": "256,10"}, "select_points has the point 256,10"),
        ({"select_points": "5,5", "exclude_points": "5,-1"}, "exclude_points has the point 5,-1"),
        ({"exclude_points": "5,5"}, "exclude_points"),
        ({"select_box": "300,0,400,50"}, "select_box"),
        ({"select_points": "50,50", "exclude_points": "50,50"}, "selection is empty"),
    ],
)
def test_bad_prompt_is_rejected(select, options, message):
    with pytest.raises(InvalidInputError, match=message):
        select(**options)


def test_missing_model_names_the_install_command(repository, runtime):
    without_sam = Repository.open(repository.directory)
    del without_sam.manifest.graphs[segmentation.DECODER_GRAPH]
    with pytest.raises(InvalidInputError, match="rigatino install-sam"):
        resolve_sources(PHOTO, generators=MaskGenerators(runtime, without_sam), select_points="5,5")


def test_click_is_filled(repository):
    inpainter = Inpainter(Settings.load(model_repository=repository.directory))
    result = inpainter.inpaint(PHOTO, select_points=[(200, 50)], mode="fast", texture=0, grow_mask=0)
    assert compute_iou(result.uncertainty_array() > 0, draw_expected_object(200, 50)) > 0.97
