"""The caveats that a reader must know before trusting a cohort's results."""

from collections import defaultdict
from collections.abc import Iterator, Mapping

import pandas as pd

from ...core.messages import join_truncated, join_words
from ...participants.response_table import DESIGN_FACTORS
from ...participants.store.sidecars import SessionSidecar, Sidecar
from ..cohorts import Cohort
from .banks import HASH_LENGTH, DisplayedBank
from .design import describe_dropouts
from .procedure import group_by_protocol, select_imports, select_sessions


def list_caveats(cohort: Cohort, sidecars: list[Sidecar], banks: Mapping[str, DisplayedBank]) -> Iterator[str]:
    """Yield a sentence for each caveat. `sidecars` are those of the runs of `cohort`."""
    yield from _describe_unfinished_runs(cohort, sidecars)
    if cohort.has_rts and cohort.included.empty:
        yield "The rules excluded every observer. Change [exclusions] in study.toml, or disable all rules."
        return
    yield from _describe_confounds(cohort, sidecars, banks)
    yield from cohort.notes
    for factorial_result in cohort.factorial_results:
        yield from describe_dropouts(cohort, factorial_result)
    analysed_sidecars = _select_analysed_sidecars(cohort, sidecars)
    yield from _describe_mixed_protocols(cohort, analysed_sidecars)
    yield from _describe_mixed_sources(cohort, analysed_sidecars)
    yield from _describe_pooled_factors(cohort)
    yield from _describe_unused_factors(cohort, sidecars)
    yield from _describe_binned_angles(cohort)


def _count_trials_by_run(trials: pd.DataFrame) -> dict[tuple[str, str], int]:
    """Return the number of `trials` by participant id and run name."""
    return dict(trials.groupby(["participant", "run"]).size().items())


def _select_analysed_sidecars(cohort: Cohort, sidecars: list[Sidecar]) -> list[Sidecar]:
    """Return `sidecars` without the sessions of which no trial is analysed."""
    included_counts = _count_trials_by_run(cohort.included)
    return [
        sidecar
        for sidecar in sidecars
        if not isinstance(sidecar, SessionSidecar)
        or (sidecar.participant, sidecar.relative_path.stem) in included_counts
    ]


def _describe_confounds(cohort: Cohort, sidecars: list[Sidecar], banks: Mapping[str, DisplayedBank]) -> Iterator[str]:
    if cohort.observer == "robot":
        return
    bank_hashes = set(cohort.included["bank"].dropna().unique())
    for bank_hash, displayed in banks.items():
        if bank_hash in bank_hashes and displayed.confounds:
            yield f"The {displayed.bank.name} bank is confounded. {' '.join(displayed.confounds)}"
    missing_hashes = bank_hashes - set(banks)
    if any((sidecar.bank_hash or "")[:HASH_LENGTH] in missing_hashes for sidecar in sidecars):
        yield "A bank that these trials showed is missing or altered, so its confounds were not checked."


def _describe_unfinished_runs(cohort: Cohort, sidecars: list[Sidecar]) -> Iterator[str]:
    trial_counts = _count_trials_by_run(cohort.trials)
    included_counts = _count_trials_by_run(cohort.included)
    analysed: list[str] = []
    excluded: list[str] = []
    for sidecar in select_sessions(sidecars):
        key = sidecar.participant, sidecar.relative_path.stem
        trial_count = trial_counts.get(key, 0)
        if trial_count < sidecar.planned_trials:
            details = [sidecar.session, sidecar.variant, f"{trial_count} of {sidecar.planned_trials} trials"]
            description = f"{sidecar.participant} ({', '.join(filter(None, details))})"
            (analysed if key in included_counts else excluded).append(description)
    if analysed:
        yield f"Unfinished runs that are analysed: {join_truncated(analysed)}."
    if excluded:
        yield f"Unfinished runs that are not analysed: {join_truncated(excluded)}."


def _describe_mixed_protocols(cohort: Cohort, sidecars: list[Sidecar]) -> Iterator[str]:
    runs_by_cell: dict[object, list[Sidecar]] = defaultdict(list)  # The design gives a cell one protocol.
    for sidecar in sidecars:
        cell = (
            (sidecar.group, sidecar.session, sidecar.variant) if isinstance(sidecar, SessionSidecar) else sidecar.bank
        )
        runs_by_cell[cell].append(sidecar)
    bank_counts = cohort.included.groupby(list(DESIGN_FACTORS), dropna=False)["bank"].nunique()
    protocol_count = max([*bank_counts, *(len(group_by_protocol(runs)) for runs in runs_by_cell.values())], default=0)
    if protocol_count > 1:
        yield (
            f"Runs in one cell of the design were made under {protocol_count} different protocols or banks, and are "
            "analysed together."
        )


def _describe_mixed_sources(cohort: Cohort, sidecars: list[Sidecar]) -> Iterator[str]:
    sessions = select_sessions(sidecars)
    if devices := sorted({session.protocol.get("respond_with", "") for session in sessions} - {""}):
        yield f"RTs that were given by {join_words(devices)} are less exact than those of keys."
    if sessions and select_imports(sidecars):
        yield "Imported trials are analysed together with trials that were run here."
    if cohort.observer == "human" and cohort.included["pilot"].any():
        yield "Pilot runs are included. Their timing was not checked."


def _describe_pooled_factors(cohort: Cohort) -> Iterator[str]:
    analysed = [factor.name for result in cohort.factorial_results for factor in result.scores.factors]
    if not cohort.has_rts and cohort.included["variant"].nunique() > 1:
        analysed.append("variant")
    if pooled := [name for name in dict.fromkeys(analysed) if name in cohort.factors]:
        yield f"The results that name no level pool the levels of {join_words(pooled)}."
    for name in cohort.factors:
        if name not in analysed and cohort.included[name].nunique(dropna=False) > 1:
            levels = cohort.included[name].fillna("none given").unique()
            yield f"These results pool the levels of {name}: {join_truncated(levels)}."


def _describe_unused_factors(cohort: Cohort, sidecars: list[Sidecar]) -> Iterator[str]:
    imports = select_imports(sidecars)
    names = dict.fromkeys(name for sidecar in imports for name in sidecar.unused_factors if name not in cohort.factors)
    if names:
        yield (
            f"The imported files split the trials by {join_words(names)}, which was not imported, so its levels are "
            "pooled. To analyse it, import them again with it as a factor."
        )


def _describe_binned_angles(cohort: Cohort) -> Iterator[str]:
    angle_columns = [name for name, column in cohort.task.columns.items() if column.disparity]
    if cohort.has_rts and angle_columns and not cohort.included["level"].equals(cohort.included[angle_columns[0]]):
        yield "The angles are many, so tables, figures and ANOVAs round them to 20°. Slopes use the exact angles."
