"""The requests of the load tests, and the check that a response is correct and belongs to its request."""

import base64
import os
import random
from functools import cache
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np


class UploadType(NamedTuple):
    width: int
    height: int
    suffix: str
    traffic_weight: int
    variant_count: int


SAMPLE_PATH = Path(__file__).parents[1] / "samples/photo.jpg"
UPLOAD_TYPES = {
    "thumbnail": UploadType(256, 256, ".png", traffic_weight=40, variant_count=32),
    "phone": UploadType(4032, 3024, ".jpg", traffic_weight=4, variant_count=3),
    "scan": UploadType(3000, 2400, ".tif", traffic_weight=1, variant_count=2),
}
HEADERS = {"Authorization": f"Bearer {key}"} if (key := os.environ.get("RIGATINO_API_KEY")) else {}


class Upload:
    """An image and its mask. The gray level of the top left corner identifies `variant_index`."""

    def __init__(self, type_name, variant_index):
        width, height, suffix, *_ = UPLOAD_TYPES[type_name]
        self.pixels = cv2.resize(cv2.imread(str(SAMPLE_PATH)), (width, height))
        self.pixels[:32, :32] = 8 * variant_index
        self.mask = np.zeros((height, width), np.uint8)
        cv2.circle(self.mask, (width // 2, height // 2), height // 12, 255, -1)
        if type_name == "scan":
            self.pixels = self.pixels.astype(np.uint16) * 257
            cv2.line(self.mask, (100, 300), (width - 100, height - 200), 255, 3)
        self.is_lossless = suffix != ".jpg"
        self.files = {
            "image": cv2.imencode(suffix, self.pixels)[1].tobytes(),
            "mask": cv2.imencode(".png", self.mask)[1].tobytes(),
        }

    def find_error(self, response, seed):
        """Return what is wrong with a parsed JSON response, or None."""
        image, uncertainty = (
            cv2.imdecode(np.frombuffer(base64.b64decode(response[name]), np.uint8), cv2.IMREAD_UNCHANGED)
            for name in ("image", "uncertainty")
        )
        if (
            response["seed"] != seed
            or image.shape != self.pixels.shape
            or cv2.norm(image[:16, :16], self.pixels[:16, :16], cv2.NORM_INF) > 3
        ):
            return "the response belongs to another request"
        # With grow_mask=auto, the filled region may be larger than the mask.
        if not uncertainty[self.mask > 0].all() or np.count_nonzero(uncertainty) > 2 * np.count_nonzero(self.mask):
            return "the uncertainty map does not match the mask"
        if self.is_lossless and cv2.norm(image, self.pixels, cv2.NORM_INF, (uncertainty == 0).view(np.uint8)):
            return "pixels outside the filled region changed"
        return None


@cache
def create_uploads(type_name):
    return [Upload(type_name, index) for index in range(UPLOAD_TYPES[type_name].variant_count)]


def sample_request(type_name):
    """Return a random upload and seed."""
    return random.choice(create_uploads(type_name)), random.randrange(2**31)
