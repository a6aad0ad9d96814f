"""The commands reproduce and benchmark."""

from pathlib import Path
from typing import Annotated, Any

import typer

from ...api import benchmarking, reproduction
from ..output import print_notes
from .arguments import get_defaults

app = typer.Typer()
reproduce = typer.Typer(help="Reproduce a paper's results.", no_args_is_help=True)
app.add_typer(reproduce, name="reproduce")
OutputOption = Annotated[Path, typer.Option(help="The directory for tables, figures and intermediate results.")]
ROTATION_DEFAULTS = get_defaults(reproduction.reproduce_rotation)
TOWERS_DEFAULTS = get_defaults(reproduction.reproduce_towers)
MATCHING_DEFAULTS = get_defaults(reproduction.reproduce_matching)
BENCHMARK_DEFAULTS = get_defaults(benchmarking.benchmark)


def _print_result(result: reproduction.ReproductionResult) -> None:
    for name, table in result.tables.items():
        print(f"\n{result.folder / name}.csv")
        print(table.to_string(index=False, na_rep="", float_format="{:.4g}".format))
    print_notes(result.notes)


@reproduce.command()
def rotation(
    out: OutputOption = ROTATION_DEFAULTS["out"],
    model: Annotated[str, typer.Option(help="Any model that supports the rotation task.")] = ROTATION_DEFAULTS["model"],
    pictures: Annotated[Path | None, typer.Option(help="A directory of Ganis and Kievit's images.")] = None,
    people: Annotated[list[Path] | None, typer.Option(help="A khazoum2025 file, whose trials are replayed.")] = None,
    repeats: Annotated[int, typer.Option(help="Trials in each cell; 4 gives the paper's 11,136.")] = ROTATION_DEFAULTS[
        "repeats"
    ],
    train_ablations: Annotated[
        bool, typer.Option("--train-ablations", help="Train the ablations; takes hours.")
    ] = False,
    examples: Annotated[int | None, typer.Option(help="Image pairs that each ablation trains on.")] = None,
) -> None:
    """Run the test protocol and the ablations of Khazoum et al., and replay their participants' trials."""
    _print_result(
        reproduction.reproduce_rotation(out, model, pictures, people or (), repeats, train_ablations, examples)
    )


@reproduce.command()
def towers(
    out: OutputOption = TOWERS_DEFAULTS["out"],
    network: Annotated[list[str] | None, typer.Option(help="A timm network; by default the paper's six.")] = None,
    fine_tune: Annotated[bool, typer.Option("--fine-tune", help="Train every weight, not a linear probe.")] = False,
    train: Annotated[int, typer.Option(help="Towers to train on.")] = TOWERS_DEFAULTS["train"],
    test: Annotated[int, typer.Option(help="Towers to test on, under each change.")] = TOWERS_DEFAULTS["test"],
    seed: int = TOWERS_DEFAULTS["seed"],
    cluster: Annotated[str | None, typer.Option(help="The address of a Dask scheduler.")] = None,
) -> None:
    """Run the network study of Aulet, Konuk and Cantlon. Run it again to resume."""
    _print_result(reproduction.reproduce_towers(out, network or (), fine_tune, train, test, seed, cluster))


@reproduce.command()
def matching(
    out: OutputOption = MATCHING_DEFAULTS["out"],
    model: Annotated[
        list[str] | None, typer.Option(help=f"By default: {', '.join(reproduction.DEFAULT_MATCHING_MODELS)}.")
    ] = None,
    seeds: Annotated[int, typer.Option(help="Banks of each design and orientation.")] = MATCHING_DEFAULTS["seeds"],
    pool: Annotated[int, typer.Option(help="Trials in each bank.")] = MATCHING_DEFAULTS["pool"],
) -> None:
    """Measure the distractor-stability effect of simulated observers, with and without controlled similarity."""
    _print_result(reproduction.reproduce_matching(out, model or (), seeds, pool))


@app.command()
def benchmark(
    model: Annotated[list[str] | None, typer.Option(help="As for score; by default the bundled ones.")] = None,
    data: Annotated[
        Path | None, typer.Option(help="A directory with the data; by default they are downloaded.")
    ] = None,
    out: Annotated[Path, typer.Option(help="The directory for the table and the figure.")] = BENCHMARK_DEFAULTS["out"],
    cluster: Annotated[str | None, typer.Option(help="The address of a Dask scheduler.")] = None,
) -> None:
    """Score models against public human data."""
    result = benchmarking.benchmark(model or (), data, out, cluster)
    for name, rows in result.tables["benchmark"].groupby("data", sort=False):
        cells = rows.assign(cell=rows.apply(_format_estimate, axis=1))
        wide = cells.pivot_table("cell", ["kind", "observer"], "measure", "first", sort=False)
        print(f"\n{name}\n{wide.reset_index().rename_axis(columns=None).to_string(index=False, na_rep='')}")
        result.notes.extend(
            f"{name}, {row.observer}: {row.note}" for row in rows.query("kind == 'model' and note.notna()").itertuples()
        )
    print(f"\nFor r, the row 'people' is the human noise ceiling. The table and the figure are in {result.folder}.")
    print_notes(result.notes)


def _format_estimate(row: Any) -> str:
    """Format the estimate and interval of `row`, omitting either if it is NaN."""
    return (
        "{estimate:z.3f} [{ci_low:z.2f}, {ci_high:z.2f}]".format_map(row)
        .removesuffix(" [nan, nan]")
        .removesuffix("nan")
    )
