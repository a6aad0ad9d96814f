"""The commands score, predict, trace and train."""

from pathlib import Path
from typing import Annotated

import typer

from ...api import models
from ..output import print_notes
from .arguments import CURRENT_DIRECTORY, StudyDirectory, get_defaults

app = typer.Typer()
ModelOption = Annotated[
    str,
    typer.Option(
        help="rotation, rotation-human, rotation-paper, align, towers, pixels, physics, timm/NAME, "
        "package.module:factory, a .py file, or weights from `train`."
    ),
]
SCORE_DEFAULTS = get_defaults(models.score)
TRACE_DEFAULTS = get_defaults(models.trace)
TRAIN_DEFAULTS = get_defaults(models.train)


@app.command()
def score(
    model: ModelOption,
    study: StudyDirectory = CURRENT_DIRECTORY,
    simulate: Annotated[int, typer.Option(help="Also simulate this many noisy observers, with RTs.")] = SCORE_DEFAULTS[
        "simulate"
    ],
    task: Annotated[str | None, typer.Option(help="Score only this task.")] = None,
) -> None:
    """Run a model on the study's trials, and store its responses."""
    result = models.score(study, model, simulate, task)
    print(result.summary().to_string(index=False, float_format="{:.3f}".format))
    print_notes(result.notes)


@app.command()
def predict(
    table: Annotated[
        Path, typer.Argument(help="Image paths, in the columns left, right; sample, left, right; or image.")
    ],
    model: ModelOption,
    out: Annotated[Path, typer.Option(help="The CSV to write: the table, with the model's response.")],
) -> None:
    """Run a model on a table of image paths."""
    from ...participants.response_table import get_decline_reasons

    predictions = models.predict(model, table, out)
    declined_labels = "declined (" + get_decline_reasons(predictions) + ")"
    counts = predictions["response"].fillna(declined_labels).fillna("undecided").value_counts()
    print(f"Wrote {out}: " + ", ".join(f"{count} {response}" for response, count in counts.items()))


@app.command()
def trace(
    source: Annotated[
        Path, typer.Argument(help="A study; or the left image; or one image of both objects.")
    ] = CURRENT_DIRECTORY,
    right: Annotated[Path | None, typer.Argument(help="The right image.")] = None,
    trial: Annotated[str | None, typer.Option(help="For a study: the trial_id.")] = None,
    task: Annotated[str, typer.Option(help="For a study: the trial's task.")] = TRACE_DEFAULTS["task"],
    model: ModelOption = TRACE_DEFAULTS["model"],
    out: Annotated[Path, typer.Option(help="A png, pdf or svg file.")] = TRACE_DEFAULTS["out"],
) -> None:
    """Draw how the rotation model solves one trial."""
    print(f"Wrote {models.trace(source, out, right, trial, task, model)}")


@app.command()
def train(
    model: Annotated[str, typer.Argument(help="rotation or towers.")],
    out: Annotated[Path, typer.Option(help="The directory for weights and checkpoints.")] = TRAIN_DEFAULTS["out"],
    seed: int = TRAIN_DEFAULTS["seed"],
    examples: Annotated[
        int | None, typer.Option(help="The number of training examples; by default that of the bundled weights.")
    ] = None,
    variant: Annotated[
        str, typer.Option(help="Of the rotation model: complete, siamese, no-volume, no-code or no-reader.")
    ] = TRAIN_DEFAULTS["variant"],
) -> None:
    """Train a bundled model from a seed. Run it again to resume."""
    print(f"Wrote {models.train(model, out, seed, examples, variant)}. Pass that path as --model.")
