"""The commands import, merge, report, export and power."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from ...api import analysis, data_import
from ...api import merge as merge_api
from ...core.messages import format_count
from .arguments import (
    CURRENT_DIRECTORY,
    OptionalStudyArgument,
    StudyDirectory,
    get_defaults,
    is_study,
    parse_study_and_directory,
    parse_study_and_files,
)

if TYPE_CHECKING:
    import pandas as pd

app = typer.Typer()
Repeated = list[str] | None
POWER_DEFAULTS = get_defaults(analysis.power)


@app.command("import")
def import_data(
    study: OptionalStudyArgument = ".",
    files: Annotated[
        Repeated, typer.Argument(help="Tables (csv, txt, xlsx, json, sav, mat), directories of them, or URLs.")
    ] = None,
    task: Annotated[str | None, typer.Option(help="By default, the one whose columns the file has.")] = None,
    column: Annotated[
        Repeated, typer.Option(metavar="NAME=SOURCE", help="Map a source column: rt=key.rt, participant=@file.")
    ] = None,
    value: Annotated[
        Repeated, typer.Option(metavar="VALUE=SOURCE", help="Map a source value: same=s, invalid=-3, 'mirror=*_R.jpg'.")
    ] = None,
    rt_unit: Annotated[str | None, typer.Option(metavar="s|ms", help="The unit of RT; s by default.")] = None,
    pattern: Annotated[
        Repeated, typer.Option(metavar="NAME=REGEX", help=r"Extract part of each cell: 'angle=_(\d+)'.")
    ] = None,
    where: Annotated[
        Repeated, typer.Option(metavar="SOURCE=VALUE", help="Import only rows with this value; != excludes them.")
    ] = None,
    constant: Annotated[
        Repeated, typer.Option("--set", metavar="NAME=VALUE", help="One value for every row: session=post, axis=depth.")
    ] = None,
    prefix: Annotated[str, typer.Option(help="Prefix each id, to keep two labs' participants distinct.")] = "",
    factor: Annotated[Repeated, typer.Option(metavar="NAME[=SOURCE]", help="Keep this column as a factor.")] = None,
    people: Annotated[
        Path | None, typer.Option(help="A spreadsheet with one row per participant: groups and scores.")
    ] = None,
    wide: Annotated[
        str, typer.Option(metavar="PATTERN", help="Rows are items, and these columns are participants: 'P*', or '*'.")
    ] = "",
    items: Annotated[Path | None, typer.Option(help="A table with one row per item, whose columns are added.")] = None,
    bank: Annotated[str | None, typer.Option(help="The study's bank that these trials showed.")] = None,
    replace: Annotated[bool, typer.Option("--replace", help="The files correct earlier ones.")] = False,
    add: Annotated[bool, typer.Option("--add", help="The files have more trials of the same participants.")] = False,
    replace_import: Annotated[
        Repeated, typer.Option(metavar="ID", help="Replace this import. status shows the ids.")
    ] = None,
    distinct: Annotated[
        Repeated,
        typer.Option(metavar="ID", help="This participant has new trials, though the responses match earlier ones."),
    ] = None,
) -> None:
    """Import data from other programs and labs. The options are saved in the study."""
    result = data_import.import_data(
        *parse_study_and_files(study, files or []),
        task,
        column or (),
        value or (),
        rt_unit,
        patterns=pattern or (),
        where=where or (),
        constants=constant or (),
        factors=factor or (),
        people=people,
        wide=wide,
        items=items,
        bank=bank,
        prefix=prefix,
        replace=replace,
        add=add,
        replace_import=replace_import or (),
        distinct=distinct or (),
    )
    print(result.describe())


@app.command()
def merge(
    study: Annotated[Path, typer.Argument(help="The study that receives the data. Pass . for the current directory.")],
    others: Annotated[list[Path], typer.Argument(metavar="OTHER...", help="Other copies. They are only read.")],
    prefix: Annotated[
        str, typer.Option(help="Prefix each id of the other copy that denotes another participant in the study.")
    ] = "",
    same: Annotated[
        Repeated, typer.Option(metavar="ID", help="This id denotes the same participant in both copies.")
    ] = None,
    distinct: Annotated[
        Repeated, typer.Option(metavar="ID", help="This id's responses match another's only by chance.")
    ] = None,
    prefer: Annotated[
        Literal["study", "other"] | None,
        typer.Option(help="Whose version of conflicting data is analysed. The rejected version stays on record."),
    ] = None,
    accept_change: Annotated[
        bool, typer.Option("--accept-change", help="Add runs whose protocol or bank differs from the study's.")
    ] = False,
) -> None:
    """Add the data of other copies of the study, such as those of other computers."""
    result = merge_api.merge(
        study,
        others,
        prefix=prefix,
        same=same or (),
        distinct=distinct or (),
        prefer=prefer,
        accept_change=accept_change,
    )
    print(result.describe())


@app.command()
def report(
    study: StudyDirectory = CURRENT_DIRECTORY,
    keep_all: Annotated[
        bool, typer.Option("--keep-all", help="Disable every exclusion rule, and include pilot runs.")
    ] = False,
    equivalence_bound: Annotated[
        float | None, typer.Option(help="Test whether the depth and plane slopes differ by less than this, in ms/deg.")
    ] = None,
    by: Annotated[
        Repeated, typer.Option(metavar="NAME", help="Analyse by this factor or covariate. Repeat it for more.")
    ] = None,
) -> None:
    """Analyse the study, and write its report, figures and tables."""
    result = analysis.report(study, keep_all, equivalence_bound, by or ())
    print(*result.findings, f"Wrote {result.path}", sep="\n")


@app.command()
def export(
    study: OptionalStudyArgument = ".",
    folder: Annotated[Path | None, typer.Argument(metavar="DIR", help="A new directory for the data set.")] = None,
    key: Annotated[Path | None, typer.Option(help="Also save the key to the pseudonyms in this CSV file.")] = None,
    demographics: Annotated[bool, typer.Option("--demographics", help="Include demographics, such as age.")] = False,
    include: Annotated[Repeated, typer.Option(metavar="NAME", help="Include this covariate or column too.")] = None,
) -> None:
    """Write the participants' data as BIDS, under new pseudonyms."""
    study_directory, output_directory = parse_study_and_directory(study, folder)
    pseudonyms = analysis.export(study_directory, output_directory, key, demographics, include or ())
    print(
        f"Wrote {format_count(len(pseudonyms), 'participant')} to {output_directory}. "
        "Add Authors and a License to its dataset_description.json."
    )
    print(f"The key to the pseudonyms is {key}: keep it private." if key else "No key to the pseudonyms was kept.")


@app.command()
def power(
    pilot: Annotated[Path | None, typer.Argument(help="A study with pilot data.")] = None,
    effect_size: Annotated[
        float | None, typer.Option("--effect-size", "--dz", help="Cohen's dz; or for groups, Cohen's d.")
    ] = None,
    trials: Annotated[
        int | None, typer.Option(help="Trials per participant in the study that reported that dz.")
    ] = None,
    reliability: Annotated[float | None, typer.Option(help="The effect's split-half reliability there.")] = None,
    task: Annotated[str | None, typer.Option(help="The pilot's task; by default, all of them.")] = None,
    effect: Annotated[
        float | None, typer.Option(help="Plan for this effect, not the pilot's: ms/deg, or ms for towers.")
    ] = None,
    target_power: Annotated[
        float, typer.Option("--power", help="The probability of detecting the effect.")
    ] = POWER_DEFAULTS["power"],
    alpha: Annotated[float, typer.Option(help="The two-sided significance level.")] = POWER_DEFAULTS["alpha"],
    design: Annotated[
        str, typer.Option(help="within (one group's effect), groups (two groups), or group-by-session.")
    ] = POWER_DEFAULTS["design"],
    retest: Annotated[float | None, typer.Option(help="The correlation of the two sessions' scores.")] = None,
) -> None:
    """Compute how many participants and trials a study needs."""
    if pilot is None and effect_size is None and is_study(CURRENT_DIRECTORY):
        pilot = CURRENT_DIRECTORY
    table = analysis.power(
        pilot,
        effect_size=effect_size,
        trials=trials,
        reliability=reliability,
        task=task,
        effect=effect,
        power=target_power,
        alpha=alpha,
        design=design,
        retest=retest,
    )
    print(f"Participants needed for {target_power:.0%} power, in a two-sided t test at α = {alpha:g}:")
    print(_format_power_table(table if pilot else table.drop(columns="effect")))
    if pilot and effect is None:
        print("Pilots overstate effects. people_safeguard plans for the lower 80% confidence limit of this one.")
    elif not pilot and reliability is None:
        print("This assumes the trial count behind the effect size. For other counts, add --trials and --reliability.")


def _format_power_table(table: pd.DataFrame) -> str:
    """Format `table` without its empty columns. Any other NaN is a sample size beyond the search range."""
    rounded_table = table.dropna(axis="columns", how="all").round(3)
    return str(rounded_table.astype(object).fillna("too many").to_string(index=False))
