"""The mask sources that run a network."""

from rigatino.context import RequestContext
from rigatino.errors import InvalidInputError
from rigatino.geometry import Mask
from rigatino.imaging.image import DecodedImage
from rigatino.masks import defects, segmentation, text
from rigatino.runtimes.base import Runtime
from rigatino.runtimes.repository import Repository
from rigatino.schemas.options import Options


class MaskGenerators:
    """Thread-safe. Graphs load on first use."""

    def __init__(self, runtime: Runtime, repository: Repository) -> None:
        self._runtime, self._repository = runtime, repository
        self._embeddings = segmentation.EmbeddingCache()

    def select_object(self, image: DecodedImage, options: Options, context: RequestContext) -> Mask:
        prompt = segmentation.build_prompt(options, image.shape)
        if not self._repository.has_graph(segmentation.DECODER_GRAPH):
            raise InvalidInputError(
                "select_points and select_box require SAM 2.1, which is not installed. "
                "Run `rigatino install-sam`, and restart any running server."
            )
        with context.measure_stage("select"):
            return segmentation.select_object(image, prompt, self._runtime, self._embeddings, context)

    def detect(self, kind: str, image: DecodedImage, sensitivity: float, context: RequestContext) -> Mask:
        """`kind` is "defects" or "text"."""
        if kind == "defects" and not self._repository.has_graph(defects.DETECTOR_GRAPH):
            raise InvalidInputError(
                "detect=defects requires the detector, which this model repository lacks. "
                "Export the repository again with `rigatino export`."
            )
        with context.measure_stage("detect"):
            if kind == "text":
                return text.detect_text(image, sensitivity, context)
            return defects.detect_defects(image, sensitivity, self._runtime, context)
