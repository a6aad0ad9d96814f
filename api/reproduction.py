"""Reproducing the results of the two papers."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

from ..core.errors import UserError
from ..core.messages import format_option

if TYPE_CHECKING:
    import pandas as pd

DEFAULT_MATCHING_MODELS = ("towers", "timm/resnet18.tv_in1k", "pixels", "physics")


@dataclass(frozen=True)
class ReproductionResult:
    """The `tables` by name, each also written to `folder/NAME.csv`, and `notes` on their interpretation."""

    folder: Path
    tables: dict[str, pd.DataFrame] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)

    def add_table(self, name: str, table: pd.DataFrame) -> None:
        """Write `table` to `folder/NAME.csv`, and add it to `tables`."""
        from ..core.output_files import write_output
        from ..core.tables.writers import encode_csv

        write_output(self.folder / f"{name}.csv", encode_csv(table))
        self.tables[name] = table


def _require_minimum(parameter: str, value: int, minimum: int) -> None:
    if value < minimum:
        raise UserError(f"{format_option(parameter)} must be at least {minimum}, got {value}.")


def reproduce_rotation(
    out: str | Path = "reproduced/rotation",
    model: str = "rotation",
    pictures: str | Path | None = None,
    people: Sequence[str | Path] = (),
    repeats: int = 4,
    train_ablations: bool = False,
    examples: int | None = None,
) -> ReproductionResult:
    """Run Khazoum et al.'s protocol in depth and in the picture plane, and tabulate their ablations.

    Returns the `tables` by name, their `folder`, and `notes`.

    Parameters
    ----------
    out
        The directory for tables and intermediate results.
    model
        Any model that supports the rotation task.
    pictures
        A directory of Ganis and Kievit's images.
    people
        khazoum2025 files, whose trials are replayed.
    repeats
        Trials in each cell. 4 gives the paper's 11,136.
    train_ablations
        Train and measure the ablations, which takes hours, instead of reporting their recorded table.
    examples
        The number of image pairs that each ablation trains on.
    """
    import pandas as pd

    from ..model.registry import load_observer
    from ..model.reproduction import rotation_tables
    from ..model.scoring.scorer import get_scorer
    from ..participants.importers.khazoum import read_khazoum
    from ..tasks.registry import BUNDLED_TASKS
    from ..tasks.rotation import TASK

    _require_minimum("repeats", repeats, 1)
    observer = load_observer(model)
    if not get_scorer(TASK).is_supported(observer):
        raise UserError(f"{observer.name} does not support the rotation task. Pass another {format_option('model')}.")
    image_directory = Path(pictures) if pictures else None
    if image_directory and not image_directory.is_dir():
        raise UserError(f"There is no directory {pictures}. Pass the one that contains images such as 01_50_R.jpg.")
    human_tables = [read_khazoum(Path(file), BUNDLED_TASKS) for file in people]
    human_trials = pd.concat(human_tables, ignore_index=True) if human_tables else None
    result = ReproductionResult(Path(out))
    tables = rotation_tables.compute_tables(observer, TASK, repeats, image_directory, human_trials, result.notes)
    for name, table in tables:
        result.add_table(name, table)
    if train_ablations:
        result.add_table("ablations", rotation_tables.measure_ablations(Path(out) / "ablations", repeats, examples))
    else:
        result.add_table("ablations-recorded", pd.read_csv(rotation_tables.RECORDED_ABLATIONS_PATH))
        result.notes.append(
            f"The ablations were recorded with the bundled weights. "
            f"To measure them, add {format_option('train_ablations')}."
        )
    return result


def reproduce_towers(
    out: str | Path = "reproduced/towers",
    networks: Sequence[str] = (),
    fine_tune: bool = False,
    train: int = 8000,
    test: int = 1000,
    seed: int = 0,
    cluster: str | None = None,
) -> ReproductionResult:
    """Run the network study of Aulet, Konuk and Cantlon, resuming from any intermediate results in `out`.

    Returns the `tables` by name, their `folder`, and `notes`.

    Parameters
    ----------
    out
        The directory for tables, the figure and intermediate results.
    networks
        Names of timm networks. By default, the paper's six.
    fine_tune
        Train every weight, instead of a linear probe.
    train, test
        The number of training towers, and of test towers under each change.
    seed
        Determines the towers.
    cluster
        The address of a Dask scheduler, whose workers each take a network.
    """
    from ..analysis.report.figures.networks import draw_networks
    from ..model.reproduction.network_study import PAPER_NETWORKS, Job, run_sweep

    _require_minimum("train", train, 12)
    _require_minimum("test", test, 2)
    _require_minimum("seed", seed, 0)
    method = "fine-tune" if fine_tune else "probe"
    learners = [(f"timm/{name.removeprefix('timm/')}", method) for name in networks or PAPER_NETWORKS]
    learners += [("towers", "bundled"), ("tower width", "baseline")]
    table, errors = run_sweep([Job(*learner, seed, train, test) for learner in learners], Path(out), cluster)
    result = ReproductionResult(Path(out), notes=errors)
    result.add_table(f"networks-{method}", table)
    draw_networks(table, Path(out) / f"networks-{method}")
    result.notes.append("The bundled model trained on varied colours, sizes and viewpoints; not on scrambles or lines.")
    return result


def reproduce_matching(
    out: str | Path = "reproduced/matching", models: Sequence[str] = (), seeds: int = 5, pool: int = 480
) -> ReproductionResult:
    """Measure each model's distractor-stability effect on both tower designs, upright and inverted.

    Returns the `tables` by name, their `folder`, and `notes`.

    Parameters
    ----------
    out
        The directory for tables and intermediate results.
    models
        As for `score`. By default: towers, an ImageNet ResNet-18, pixels and physics.
    seeds
        The number of banks of each design and orientation.
    pool
        Trials in each bank.
    """
    from ..core.output_files import write_output
    from ..core.tables.writers import encode_csv
    from ..model.protocol import Observer
    from ..model.registry import load_observer
    from ..model.reproduction.matching_study import run_matching_study, summarise_effects
    from ..model.scoring.scorer import get_scorer
    from ..tasks.towers import TASK

    _require_minimum("seeds", seeds, 2)
    _require_minimum("pool", pool, 16)
    result = ReproductionResult(Path(out))
    observers: list[Observer] = []
    for name in models or DEFAULT_MATCHING_MODELS:
        try:
            observers.append(load_observer(name))
        except UserError as error:
            if models:
                raise
            result.notes.append(str(error))
    if unsupported := [observer.name for observer in observers if not get_scorer(TASK).is_supported(observer)]:
        raise UserError(f"{unsupported[0]} does not support the towers task. Omit that model.")
    effects = run_matching_study(TASK, observers, range(1, seeds + 1), pool, Path(out))
    result.add_table("effects", summarise_effects(effects))
    write_output(Path(out) / "effects-by-seed.csv", encode_csv(effects))
    result.notes.append("All observers are simulated. effect_ms is same minus different; intervals are over banks.")
    return result
