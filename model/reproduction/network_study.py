"""The network study of Aulet, Konuk and Cantlon: train on coloured towers, then test under five changes."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
from numpy.typing import NDArray
from PIL import Image
from safetensors.numpy import load_file, save
from sklearn.linear_model import LogisticRegression
from torch import Tensor, nn

from ...core.confidence_intervals import estimate_proportion_correct
from ...core.errors import UserError
from ...core.files import hash_file, make_slug, write_atomically
from ...core.progress import track_progress
from ...stimuli.towers.images import TEST_CHANGES, LabelledTower, TestChange, generate_labelled_towers
from ..device import Batch, select_device, use_mixed_precision
from ..pretrained import Pretrained
from ..protocol import Images
from ..scoring.batching import split_batches, to_squares
from ..towers.classifier import StabilityClassifier
from ..towers.probe import fit_probe
from ..training.loop import Batches, fit_network
from ..weights_file import TOWER_WEIGHTS
from .cluster import run_jobs

PAPER_NETWORKS = tuple(
    f"timm/{name}.tv_in1k" for name in ["resnet18", "resnet34", "resnet50", "resnet152", "vgg16", "vgg19"]
)
IMAGE_SIZE = 224
CHUNK_SIZE = 200  # Towers that are rendered and cached together.
FINE_TUNING_EPOCH_COUNT = 3
FINE_TUNING_BATCH_SIZE = 32
FINE_TUNING_LEARNING_RATE = 2e-4
# These are appended to a job's seed, so that its random streams are independent.
TRAINING_STREAM = 10
FIRST_TEST_STREAM = 11
FINE_TUNING_STREAM = 20

type Values = NDArray[Any]
type Labels = NDArray[np.bool_]  # Whether each tower falls.
type Extractor = Callable[[list[LabelledTower]], Values]


@dataclass(frozen=True)
class Towers:
    """A set of `count` towers, which is regenerated from `seed` whenever it is needed."""

    change: TestChange
    count: int
    seed: tuple[int, ...]

    def extract_values(self, extract: Extractor, cache_directory: Path | None = None) -> tuple[Values, Labels]:
        """Apply `extract` to every tower, and return its values and the labels. `cache_directory` caches each chunk."""
        starts = track_progress(range(0, self.count, CHUNK_SIZE), f"{self.count} towers, change: {self.change}")
        chunks = [self._extract_chunk(start, extract, cache_directory) for start in starts]
        values = np.concatenate([chunk["values"] for chunk in chunks])
        return values, np.concatenate([chunk["falls"] for chunk in chunks])

    def _extract_chunk(self, start: int, extract: Extractor, cache_directory: Path | None) -> dict[str, Values]:
        count = min(CHUNK_SIZE, self.count - start)
        chunk_name = "-".join(map(str, (*self.seed, start, count)))
        cache_path = cache_directory / f"{chunk_name}.safetensors" if cache_directory else None
        if cache_path and cache_path.exists():
            return load_file(cache_path)
        towers = list(
            generate_labelled_towers(count, IMAGE_SIZE, self.change, np.random.default_rng([*self.seed, start]))
        )
        chunk = {"values": extract(towers), "falls": np.array([not tower.stable for tower in towers])}
        if cache_path:
            write_atomically(cache_path, save(chunk))
        return chunk


@dataclass(frozen=True)
class Job:
    """Trains and tests one `network`. `method` is a key of `TRAINERS`, and is stored in the column `how`."""

    network: str
    method: str
    seed: int
    train_count: int
    test_count: int

    @property
    def name(self) -> str:
        weights_hash = hash_file(TOWER_WEIGHTS)[:8] if self.method == "bundled" else ""  # A release may change them.
        network = make_slug(self.network) + weights_hash
        return f"{network}_{self.method}_seed{self.seed}_{self.train_count}_{self.test_count}"

    @property
    def training_set(self) -> Towers:
        return Towers("none", self.train_count, (self.seed, TRAINING_STREAM))

    @property
    def test_sets(self) -> list[Towers]:
        streams = enumerate(TEST_CHANGES, FIRST_TEST_STREAM)
        return [Towers(change, self.test_count, (self.seed, stream)) for stream, change in streams]

    def run(self, output_directory: Path) -> pd.DataFrame:
        """Return the accuracy under each change. Features and checkpoints in `output_directory` are reused."""
        learner = TRAINERS[self.method](self, output_directory)
        rows = []
        for towers in self.test_sets:
            values, labels = towers.extract_values(learner.extract, learner.cache_directory)
            accuracy = estimate_proportion_correct(learner.predict_falls(values) == labels)
            rows.append({"network": self.network, "how": self.method, "change": towers.change, **accuracy})
        return pd.DataFrame(rows)


def run_sweep(
    jobs: Sequence[Job], output_directory: Path, cluster: str | None = None
) -> tuple[pd.DataFrame, list[str]]:
    """Return the results of `jobs`, and each failed job's error. Finished jobs are read from `output_directory`."""
    result_paths = {job: output_directory / "finished" / f"{job.name}.csv" for job in jobs}
    pending = {job: partial(job.run, output_directory.resolve()) for job in jobs if not result_paths[job].exists()}
    errors = []
    for job, outcome in run_jobs(pending, cluster):
        if isinstance(outcome, UserError):
            errors.append(str(outcome))
        else:
            write_atomically(result_paths[job], outcome.to_csv(index=False).encode())
    tables = [pd.read_csv(path) for path in result_paths.values() if path.exists()]
    return pd.concat(tables, ignore_index=True), errors


@dataclass(frozen=True)
class Learner:
    """A trained classifier: `extract` maps towers to values, and `predict_falls` maps those to labels."""

    extract: Extractor
    predict_falls: Callable[[Values], Labels]
    cache_directory: Path | None = None


def _get_images(towers: list[LabelledTower]) -> Images:
    return [Image.fromarray(tower.image) for tower in towers]


def _make_image_extractor(process_images: Callable[[Images], Values]) -> Extractor:
    """Return an extractor that passes only the towers' images to `process_images`."""
    return lambda towers: np.concatenate([process_images(batch) for batch in split_batches(_get_images(towers))])


def _make_feature_extractor(network: Pretrained) -> Extractor:
    return _make_image_extractor(use_mixed_precision(select_device())(network.embed))


def _train_probe(job: Job, output_directory: Path) -> Learner:
    """Fit a logistic regression on frozen features."""
    extract = _make_feature_extractor(Pretrained(job.network))
    cache_directory = output_directory / "features" / make_slug(job.network)
    probe = fit_probe(*job.training_set.extract_values(extract, cache_directory))
    return Learner(extract, probe.predict, cache_directory)


def _sample_batch(images: Values, labels: Labels, rng: np.random.Generator) -> Batch:
    indices = rng.integers(len(labels), size=FINE_TUNING_BATCH_SIZE)
    return {"images": torch.from_numpy(images[indices]), "labels": torch.from_numpy(labels[indices]).float()}


def _train_all_weights(job: Job, output_directory: Path) -> Learner:
    """Fine-tune the entire network with a new linear head."""
    torch.manual_seed(job.seed)
    device = select_device()
    backbone = Pretrained(job.network)
    feature_count = backbone.embed([Image.new("RGB", (IMAGE_SIZE, IMAGE_SIZE))]).shape[1]
    head = nn.Linear(feature_count, 1).to(device)
    network = nn.Sequential(backbone, head)

    def compute_losses(batch: Batch) -> Iterator[Tensor]:
        with use_mixed_precision(device, training=True):
            logits = network(batch["images"].permute(0, 3, 1, 2) / 255)[:, 0]
        yield nn.functional.binary_cross_entropy_with_logits(logits.float(), batch["labels"])

    def resize_images(towers: list[LabelledTower]) -> Values:
        return to_squares(_get_images(towers), backbone.size, backbone.resampling)

    images, labels = job.training_set.extract_values(resize_images)
    step_count = max(FINE_TUNING_EPOCH_COUNT * job.train_count // FINE_TUNING_BATCH_SIZE, 1)
    batches = Batches(partial(_sample_batch, images, labels), (job.seed, FINE_TUNING_STREAM), step_count)
    checkpoint = output_directory / "checkpoints" / f"{job.name}.safetensors"
    fit_network(network, batches, compute_losses, FINE_TUNING_LEARNING_RATE, checkpoint, from_scratch=False)
    weights = head.weight.numpy(force=True)[0]
    bias = head.bias.item()
    return Learner(_make_feature_extractor(backbone), lambda features: features @ weights + bias > 0)


def _load_bundled_network(job: Job, output_directory: Path) -> Learner:
    classifier = StabilityClassifier(TOWER_WEIGHTS)
    return Learner(_make_image_extractor(classifier.predict_unchecked), lambda p_fall: p_fall > 0.5)


def _train_width_baseline(job: Job, output_directory: Path) -> Learner:
    """Fit a threshold on the tower's width, which is read from the geometry."""

    def get_widths(towers: list[LabelledTower]) -> Values:
        return np.array([[tower.width] for tower in towers])

    regression = LogisticRegression().fit(*job.training_set.extract_values(get_widths))
    return Learner(get_widths, regression.predict)


TRAINERS: dict[str, Callable[[Job, Path], Learner]] = {
    "probe": _train_probe,
    "fine-tune": _train_all_weights,
    "bundled": _load_bundled_network,
    "baseline": _train_width_baseline,
}
