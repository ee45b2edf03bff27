"""Run control: budgets, the learning rate schedule, progress, saving and resuming."""

import json
import signal
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

import cv2
import torch
from torch import Tensor
from torch.utils.data import DataLoader
from tqdm import tqdm

from rigatino.errors import InvalidInputError
from rigatino_training import checkpoints
from rigatino_training.checkpoints import History
from rigatino_training.data.crops import CropSampler
from rigatino_training.data.dataset import MAX_TILE_SIZE, BatchDataset, convert_batch
from rigatino_training.data.images import find_images
from rigatino_training.networks.registry import Network
from rigatino_training.train.config import TrainConfig
from rigatino_training.train.distributed import DeviceContext
from rigatino_training.train.objectives import OBJECTIVES
from rigatino_training.train.trainer import Trainer
from rigatino_training.train.validation import Validator

WARMUP_STEPS = 100
# A longer step was compiling or suspended, which should not use up the budget.
MAX_STEP_SECONDS = 10
# A run cannot resume with another value of these fields: its saved state would not fit.
_FIXED_FIELDS = ("network", "preset", "init", "stages")
# Checkpoints are shared, so their history omits local paths.
_PATH_FIELDS = {"image_directories", "output_directory", "init", "generator", "sprites", "validation"}


def train_network(config: TrainConfig) -> Path:
    """Trains until a budget is spent or a signal arrives, resuming any saved run. Returns the checkpoint's path."""
    with closing(DeviceContext.create(config.device, config.precision)) as context:
        run = TrainingRun(config, context)
        run.train()
        return run.checkpoint_path


class TrainingRun:
    def __init__(self, config: TrainConfig, context: DeviceContext) -> None:
        self.config, self.context = config, context
        self.checkpoint_path = config.output_directory / f"{config.network}.safetensors"
        self.state_path = config.output_directory / "state.safetensors"
        self.image_paths, validation_paths = _split_images(config)
        self.step, self.seconds = 0, 0.0
        torch.manual_seed(config.seed)
        if self.state_path.exists():
            state, header = checkpoints.read_tensors(self.state_path)
            network, self.history = self._create_saved_network(state, header)
            self.step, self.seconds = header["step"], header["seconds"]
        else:
            state, (network, self.history) = {}, OBJECTIVES[config.network].create_network(config)
        self.trainer = Trainer(network, config, context)
        self.trainer.load_state_dict(state)
        validation_size = max(config.crop_size, min(2 * config.crop_size, MAX_TILE_SIZE))
        self.validator = Validator(self.trainer.objective, validation_paths, validation_size, context.device)

    @property
    def progress(self) -> float:
        return min(1.0, max(self.seconds / 60 / self.config.minutes, self.step / (self.config.steps or sys.maxsize)))

    @property
    def learning_rate(self) -> float:
        decay = min(1.0, (1 - self.progress) / max(self.config.decay_fraction, 1e-9))
        return self.config.learning_rate * min(1.0, (self.step + 1) / WARMUP_STEPS) * decay

    def train(self) -> None:
        config, context = self.config, self.context
        progress_bar = tqdm(
            total=1.0,
            initial=self.progress,
            bar_format="{l_bar}{bar}| {elapsed}<{remaining}{postfix}",
            mininterval=1 if sys.stderr.isatty() else 30,
            disable=context.rank > 0,
        )
        saved_seconds, clock = self.seconds, time.monotonic()
        with progress_bar, _catch_stop_signals() as stop_requested:
            for batch in self._create_loader():
                if self.progress >= 1:
                    break
                torch.manual_seed(hash((config.seed, context.rank, self.step)))
                # The first step runs every loss, so that compilation and any error come at the start.
                use_appearance = self.step == 0 or self.progress >= config.appearance_start
                losses = self.trainer.train_step(
                    convert_batch(batch, context.device),
                    self.step,
                    self.learning_rate,
                    use_appearance and config.losses.has_appearance_loss,
                )
                previous_clock, clock = clock, time.monotonic()
                seconds = self.seconds + min(clock - previous_clock, MAX_STEP_SECONDS)
                self.seconds, is_stopping = context.all_reduce_max(seconds, stop_requested.is_set())
                self.step += 1
                if self.step % 20 == 1:
                    values = {name: float(value) for name, value in losses.items()}
                    progress_bar.set_postfix({"step": str(self.step), **values}, refresh=False)
                progress_bar.update(self.progress - progress_bar.n)
                if is_stopping:
                    break
                if self.seconds - saved_seconds > 60 * config.checkpoint_minutes:
                    self._save_state()
                    saved_seconds, clock = self.seconds, time.monotonic()
            self._save_state()

    def _create_loader(self) -> DataLoader[list[Tensor]]:
        config = self.config
        sampler = self.trainer.objective.create_sampler(CropSampler(self.image_paths))
        return DataLoader(
            BatchDataset(sampler, config.batch_size, config.crop_size, (config.seed, self.context.rank)),
            batch_size=None,
            sampler=range(self.step, sys.maxsize),
            num_workers=config.workers,
            pin_memory=self.context.device.type == "cuda",
            worker_init_fn=_initialize_worker,
        )

    def _save_state(self) -> None:
        if self.context.rank > 0:
            return
        config, ema_model = self.config, self.trainer.ema_model
        header = {"step": self.step, "seconds": self.seconds, "recipe": config.model_dump(mode="json")}
        checkpoints.write_tensors(self.state_path, self.trainer.state_dict(), header)
        spent = {"steps": self.step, "minutes": round(self.seconds / 60, 1)}
        record = config.model_dump(mode="json", exclude=_PATH_FIELDS) | spent
        checkpoints.save_network(self.checkpoint_path, ema_model, [*self.history, record])
        line = json.dumps(spent | self.validator.validate(ema_model, config.output_directory / "samples.png"))
        with (config.output_directory / "log.jsonl").open("a") as log:
            print(line, file=log)
        tqdm.write(line)

    def _create_saved_network(self, state: dict[str, Tensor], header: dict[str, Any]) -> tuple[Network, History]:
        """A saved run keeps its own architecture, which the current presets and pretrained weights may not have."""
        config = self.config
        if changed := [name for name in _FIXED_FIELDS if header["recipe"].get(name) != getattr(config, name)]:
            raise InvalidInputError(
                f"{config.output_directory} holds a run with another {' and '.join(changed)}. Choose a new --out."
            )
        if self.checkpoint_path.exists():
            _, checkpoint = checkpoints.read_tensors(self.checkpoint_path)
            return checkpoints.create_network(config.network, checkpoint["config"]), checkpoint["history"][:-1]
        if config.network == "refiner" and "network/fill_head.weight" in state:
            widths = [len(state[f"network/{name}.weight"]) for name in ("stem", "to_quarter", "to_eighth")]
            return checkpoints.create_network("refiner", {"widths": widths}), []
        stages = 1 + len({key.split(".")[1] for key in state if key.startswith("network/later.")})
        return OBJECTIVES[config.network].create_network(config.model_copy(update={"stages": stages}))


def _initialize_worker(worker_id: int) -> None:
    """Each worker has one core, and only the main process reacts to Ctrl-C."""
    cv2.setNumThreads(0)
    signal.signal(signal.SIGINT, signal.SIG_IGN)


def _split_images(config: TrainConfig) -> tuple[list[Path], list[Path]]:
    """Returns the training paths and the validation paths."""
    paths = find_images(config.image_directories)
    if config.validation:
        return paths, find_images([config.validation])
    unique_paths = list(dict.fromkeys(paths))
    if len(unique_paths) < 2:
        raise InvalidInputError("Training needs at least two images, because one is held out for validation.")
    held_out = dict.fromkeys(unique_paths[::20])
    return [path for path in paths if path not in held_out], list(held_out)


@contextmanager
def _catch_stop_signals() -> Iterator[threading.Event]:
    """Turns SIGINT and SIGTERM into a request to save and stop after the current step."""
    stop_requested = threading.Event()
    signals = (signal.SIGINT, signal.SIGTERM)
    previous_handlers = {number: signal.signal(number, lambda *_: stop_requested.set()) for number in signals}
    try:
        yield stop_requested
    finally:
        for number, handler in previous_handlers.items():
            signal.signal(number, handler)
