"""Scoring, tracing and training models."""

from __future__ import annotations

import io
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from ..core.errors import UserError
from ..core.gc_tuning import raise_gc_threshold
from ..core.messages import format_option, join_words

if TYPE_CHECKING:
    import pandas as pd

MAX_SIMULATED_OBSERVERS = 10_000
TRACE_SUFFIXES = (".png", ".pdf", ".svg")


@dataclass(frozen=True)
class ScoreResult:
    """The stored `responses`, and `notes` on what was skipped or replaced."""

    responses: pd.DataFrame
    notes: list[str]

    def summary(self) -> pd.DataFrame:
        """Return counts and accuracy for each task and observer type, over the trials that were not declined."""
        from ..participants.response_table import get_decline_reasons

        rows = self.responses[get_decline_reasons(self.responses).isna()]
        rows = rows.assign(undecided=rows["outcome"] == "undecided")
        table = rows.groupby(["task", "observer", "source"], sort=False).agg(
            observers=("participant", "nunique"),
            trials=("correct", "size"),
            accuracy=("correct", "mean"),
            undecided=("undecided", "sum"),
        )
        return table.reset_index()


@raise_gc_threshold()
def score(study: str | Path, model: str, simulate: int = 0, task: str | None = None) -> ScoreResult:
    """Run a model on the test trials of each task that it supports, and store its responses.

    Imported trials that specify their object and azimuths are rendered and replayed. Returns the `responses`, `notes`
    and a `summary()`.

    Parameters
    ----------
    study
        The study directory.
    model
        A bundled model's name, "timm/NAME", "package.module:factory", a .py file, or weights from `train`.
    simulate
        Also simulate this many noisy observers, with RTs, from the model's responses.
    task
        Score only this task.

    Examples
    --------
    >>> cubeturn.score("study", "rotation", simulate=20).summary()
    """
    from .study.loader import open_study

    loaded_study = open_study(study)
    if not 0 <= simulate <= MAX_SIMULATED_OBSERVERS:
        raise UserError(
            f"{format_option('simulate')} must be from 0 to {MAX_SIMULATED_OBSERVERS} observers, got {simulate}."
        )
    task_runs = [(loaded_study.get_task(run.key.task), run) for run in loaded_study.list_bank_runs(task)]

    from ..model.registry import load_observer
    from ..model.scoring.study import score_study

    responses, notes = score_study(
        loaded_study.directory,
        load_observer(model),
        task_runs,
        loaded_study.columns,
        simulate,
        loaded_study.settings.seed,
    )
    return ScoreResult(responses, notes)


@raise_gc_threshold()
def predict(model: str, table: str | Path, out: str | Path | None = None) -> pd.DataFrame:
    """Run a model on a table of image paths, and return the table with the model's `response` and its other columns.

    Parameters
    ----------
    model
        As for `score`.
    table
        A file with image paths in the columns left and right; sample, left and right; or image.
    out
        A CSV file to write the responses to. Only an earlier output is ever replaced.
    """
    from ..core.output_files import CACHE_DIRECTORY, check_output, write_output
    from ..core.tables.writers import encode_csv
    from ..model.registry import load_observer
    from ..model.scoring.prediction import predict_table
    from ..tasks.registry import BUNDLED_TASKS

    if not out:
        return predict_table(load_observer(model), BUNDLED_TASKS.values(), Path(table), cache_path=None)
    output_path = Path(out)
    if output_path.suffix.lower() != ".csv":
        raise UserError(f"{format_option('out')} must end in .csv, got {out}.")
    if output_path.resolve() == Path(table).resolve():
        raise UserError(f"{out} is the input table. Pass another file as {format_option('out')}.")
    check_output(output_path)
    cache_path = output_path.parent / CACHE_DIRECTORY / "features.sqlite"
    predictions = predict_table(load_observer(model), BUNDLED_TASKS.values(), Path(table), cache_path)
    write_output(output_path, encode_csv(predictions))
    return predictions


def trace(
    source: str | Path,
    out: str | Path,
    right: str | Path | None = None,
    trial: str | None = None,
    task: str = "rotation",
    model: str = "rotation",
) -> Path:
    """Draw how the rotation model solves one trial, and return the figure's path.

    Parameters
    ----------
    source
        A study; or the left image; or one image of both objects.
    out
        A png, pdf or svg file. Only an earlier trace is ever replaced.
    right
        The right image.
    trial, task
        For a study: the `trial_id`, and its task.
    model
        The rotation model, or weights of it from `train`.
    """
    from ..core.output_files import check_output, write_output
    from ..model.registry import load_observer
    from ..model.rotation.trace import draw_trace
    from ..model.scoring.scorer import get_scorer
    from .study.loader import open_study

    output_path = Path(out)
    suffix = output_path.suffix.lower()
    if suffix not in TRACE_SUFFIXES:
        raise UserError(f"{format_option('out')} must end in {join_words(TRACE_SUFFIXES, 'or')}, got {out}.")
    check_output(output_path)
    observer = load_observer(model)
    if Path(source).is_dir():
        bank = open_study(source).open_bank(task)
        if not get_scorer(bank.task).is_supported(observer):
            raise UserError(f"{observer.name} does not support the task {task}. Pass another {format_option('task')}.")
        paths = [bank.get_image_path(name) for name in bank.get_trial_images(trial).values()]
    else:
        paths = [Path(source), Path(right)] if right else [Path(source)]
    buffer = io.BytesIO()
    draw_trace(observer, paths).savefig(buffer, format=suffix.removeprefix("."), dpi=150)
    write_output(output_path, buffer.getvalue())
    return output_path


def train(
    model: str, out: str | Path = "trained", seed: int = 0, examples: int | None = None, variant: str = "complete"
) -> Path:
    """Train a bundled model, or resume from its checkpoint. Returns the weights' path, which `score` takes as `model`.

    Parameters
    ----------
    model
        "rotation" or "towers".
    out
        The directory for weights and checkpoints.
    seed
        Determines the initial weights and the training images.
    examples
        The number of training examples. By default, that of the bundled weights.
    variant
        Of the rotation model: "complete", "siamese", "no-volume", "no-code" or "no-reader".
    """
    from ..model.training.configs import make_training_config, train_model

    return train_model(make_training_config(model, seed, examples, variant), Path(out))
