"""Ranking models against public human data."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from ..core.errors import UserError
from ..core.messages import format_option
from .reproduction import ReproductionResult

if TYPE_CHECKING:
    from ..participants.public_datasets.dataset import PublicDataset

DEFAULT_MODELS = ("rotation", "rotation-human", "align", "towers")
DATASET_NAMES = ("khazoum-no-action", "khazoum-action", "hamrick", "lerer")


def benchmark(
    models: str | Sequence[str] = (),
    data: str | Path | None = None,
    out: str | Path = "benchmark",
    cluster: str | None = None,
) -> ReproductionResult:
    """Score models against the participants of four public data sets, and write one table and one figure.

    Returns `tables["benchmark"]`, its `folder`, and `notes`.

    Parameters
    ----------
    models
        Names, as for `score`. By default, the bundled models that support any of the available data sets.
    data
        A directory that contains the authors' files, at any depth. By default they are downloaded, once.
    out
        The directory for the table and the figure.
    cluster
        The address of a Dask scheduler, whose workers each take a model and a data set.

    Examples
    --------
    >>> cubeturn.benchmark(["align", "pixels"], data="public-data").tables["benchmark"]
    """
    import pandas as pd

    from ..analysis.benchmark import tabulate_benchmark
    from ..analysis.report.figures.benchmark import draw_benchmark
    from ..core.output_files import check_output
    from ..model.registry import load_observer
    from ..model.reproduction.benchmark import can_score, score_datasets
    from ..participants.public_datasets.download import download_datasets
    from ..participants.public_datasets.readers import read_datasets
    from ..tasks.registry import BUNDLED_TASKS

    for suffix in ("csv", "png", "pdf"):
        check_output(Path(out) / f"benchmark.{suffix}")
    if data and not Path(data).is_dir():
        raise UserError(
            f"There is no directory {data}. Pass the one that contains the data, or omit {format_option('data')}."
        )
    model_names = [models] if isinstance(models, str) else models or DEFAULT_MODELS
    observers = {name: load_observer(name) for name in model_names}
    data_directory = Path(data) if data else download_datasets()
    datasets = list(read_datasets(data_directory, BUNDLED_TASKS))
    if not datasets:
        raise UserError(
            f"{data_directory} contains none of the data sets. The manual's page on the benchmark lists their files."
        )
    if not models:
        observers = {
            name: observer
            for name, observer in observers.items()
            if any(can_score(observer, dataset) for dataset in datasets)
        }
    responses = score_datasets(observers, datasets, cluster)
    table = pd.concat([tabulate_benchmark(dataset, responses[dataset.name]) for dataset in datasets], ignore_index=True)
    result = ReproductionResult(Path(out), notes=_describe_coverage(datasets))
    result.add_table("benchmark", table)
    draw_benchmark(table, Path(out) / "benchmark")
    return result


def _describe_coverage(datasets: list[PublicDataset]) -> list[str]:
    """Return a note for each of `DATASET_NAMES` on how many of its items `datasets` contain."""
    loaded_names = {dataset.name for dataset in datasets}
    notes = [
        f"{dataset.name}: found {len(dataset.items)} of its {dataset.published_item_count} items."
        for dataset in datasets
    ]
    return notes + [f"{name}: its files were not found." for name in DATASET_NAMES if name not in loaded_names]
