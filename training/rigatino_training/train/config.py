"""The settings of a training run. A field's alias, or else its name, is its flag and its key in stored files."""

from pathlib import Path
from typing import Literal, Self

from pydantic import BaseModel, ConfigDict, Field, NonNegativeFloat, PositiveFloat, PositiveInt, model_validator

from rigatino.schemas.options import MAX_ITERATIONS


class LossWeights(BaseModel):
    """A loss with weight 0 is not computed."""

    model_config = ConfigDict(extra="forbid")

    uncertainty: NonNegativeFloat = 0.5
    iteration_lambdas: tuple[PositiveFloat, PositiveFloat, PositiveFloat, PositiveFloat] = (1, 2, 4, 8)
    psnr: NonNegativeFloat = 1.0
    beta: NonNegativeFloat = 1.0
    beta_period: PositiveInt = 500
    # Regularizers of the detail layer, applied only together with an appearance loss.
    detail_error: NonNegativeFloat = 0.08
    spectrum: NonNegativeFloat = 0.05
    # Appearance losses.
    lpips: NonNegativeFloat = 0.0
    perceptual: NonNegativeFloat = 0.0
    style: NonNegativeFloat = 0.0
    patch_gram: NonNegativeFloat = 0.0
    total_variation: NonNegativeFloat = 0.0
    adversarial: NonNegativeFloat = 0.0
    # Appearance losses whose weight is the ratio of their gradient's norm to that of the other appearance losses.
    pixel_adversarial: NonNegativeFloat = 0.0
    feature_adversarial: NonNegativeFloat = 0.0

    @property
    def needs_vgg(self) -> bool:
        return bool(self.lpips or self.perceptual or self.style or self.patch_gram)

    @property
    def has_appearance_loss(self) -> bool:
        return self.needs_vgg or bool(self.total_variation or self.adversarial)

    @model_validator(mode="after")
    def _check_gradient_ratios(self) -> Self:
        if (self.pixel_adversarial or self.feature_adversarial) and not self.has_appearance_loss:
            raise ValueError("pixel_adversarial and feature_adversarial are ratios to another loss; add lpips=4")
        return self


class TrainConfig(BaseModel):
    model_config = ConfigDict(extra="forbid", validate_by_name=True, serialize_by_alias=True)

    image_directories: list[Path] = Field(alias="pictures")
    output_directory: Path = Field(alias="out")
    network: Literal["generator", "refiner", "denoiser", "detector"] = Field("generator", description="to train")
    preset: str = Field("shipped", description="size of a new network: shipped, large, paper or tiny")
    init: str | None = Field(None, description="weights to fine-tune: a checkpoint, 'shipped' or 'shipped-large'")
    stages: int | None = Field(
        None, ge=1, le=MAX_ITERATIONS, description="generator iterations with separate weights (default: unchanged)"
    )
    generator: str = Field(
        "shipped", description="checkpoint that a refiner improves on, or that a new denoiser starts from"
    )
    sprites: Path | None = Field(None, description="directory of opacity masks that a detector learns as defects")
    validation: Path | None = Field(None, description="directory of held-out images (default: 5%% of IMAGES)")
    minutes: PositiveFloat = Field(60, description="time budget, counted across resumes")
    steps: PositiveInt | None = Field(None, description="step budget; the first budget to run out ends the run")
    batch_size: PositiveInt = Field(16, alias="batch", description="crops per step and process")
    crop_size: int = Field(128, alias="crop", ge=32, multiple_of=32, description="side of a crop")
    large_mask_fraction: float = Field(0.2, ge=0, le=1, description="of samples, with masks of up to 80%% of the crop")
    document_fraction: float = Field(0.08, ge=0, le=1, description="of samples that are synthetic documents")
    learning_rate: PositiveFloat = Field(2e-3, description="peak learning rate")
    decay_fraction: float = Field(
        0.6, alias="decay_share", ge=0, le=1, description="last fraction of the run, in which the rate falls to 0"
    )
    appearance_fraction: float = Field(
        0.25, alias="appearance_share", gt=0, le=1, description="fraction of a batch that appearance losses see"
    )
    appearance_start: float = Field(0, ge=0, le=1, description="fraction of the run before appearance losses start")
    device: Literal["auto", "cpu", "cuda"] = Field("auto", description="to train on")
    precision: Literal["auto", "fp32", "bf16", "fp16"] = Field("auto", description="of the forward pass")
    compile: bool = Field(False, description="use torch.compile; for GPU runs")
    workers: int = Field(0, ge=0, description="processes that prepare batches; use several with a GPU")
    checkpoint_minutes: PositiveFloat = Field(5, description="interval between validating and saving")
    seed: int = Field(0, ge=0, description="of the weights and the batches")
    losses: LossWeights = LossWeights()

    def count_appearance_samples(self, batch_size: int) -> int:
        return max(1, round(self.appearance_fraction * batch_size))
