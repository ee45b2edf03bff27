"""Input and output tensors of the exported graphs. Every released version uses these tensor names."""

from typing import NamedTuple

# Valid tile heights and widths. Only tiles of equal shape can share a batch, so the list is short.
TILE_SIZES = (128, 192, 256)
MAX_TILE_SIZE = max(TILE_SIZES)
MAX_BATCH_SIZE = 16
PATCH_SIZE = 8  # the refiner has one latent vector for each PATCH_SIZE × PATCH_SIZE pixels
LATENT_SIZE = 4
DROPOUT_UNITS = 64


class TensorSpec(NamedTuple):
    dtype: str
    shape: tuple[int | str, ...]  # without the batch axis; a string names a dynamic axis


class Signature(NamedTuple):
    inputs: dict[str, TensorSpec]
    outputs: dict[str, TensorSpec]


_RGB = TensorSpec("float32", (3, "height", "width"))  # in [0, 1]
_GRAY = TensorSpec("float32", (1, "height", "width"))

SIGNATURES = {
    "generator": Signature(
        inputs={"picture": _RGB, "hole": _GRAY, "iterations": TensorSpec("int32", (1,))},
        outputs={"fill": _RGB, "scale": _GRAY, "detail": _RGB},
    ),
    "denoiser": Signature(
        inputs={"picture": _RGB, "hole": _GRAY, "noisy": _RGB, "sigma": TensorSpec("float32", (1,))},
        outputs={"fill": _RGB, "scale": _GRAY},
    ),
    "refiner": Signature(
        inputs={
            "proposal": _RGB,
            "proposal_scale": _GRAY,
            "hole": _GRAY,
            "dropout": TensorSpec("float32", ("passes", DROPOUT_UNITS)),
            "latent": TensorSpec("float32", ("passes", LATENT_SIZE, "patch_rows", "patch_columns")),
        },
        outputs={"fill": _RGB, "scale": _GRAY, "spread": _GRAY},
    ),
    "detector": Signature(inputs={"image": _RGB}, outputs={"logits": _GRAY}),
}
