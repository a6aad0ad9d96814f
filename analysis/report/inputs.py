"""The data that a report is made from: no imported file name and, by default, no pilot run."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from ...core.errors import UserError
from ...core.files import hash_file
from ...core.messages import format_command, format_count
from ...participants.exclusion_rules import Exclusions
from ...participants.metadata.dataset import Dataset
from ...participants.store.scan import StoreSnapshot
from ...participants.store.sidecars import IMPORT_DIRECTORY, ImportSidecar, Sidecar
from ..exclusions import drop_pilot_rows, is_pilot_run
from ..redaction import locate_imported_rows, make_participant_aliases, redact_labels, redact_participants

INPUT_COLUMNS = ["file", "sha256", "imported_from", "imported_sha256", "bank_hash"]


@dataclass(frozen=True)
class ReportInputs:
    study: Path
    dataset: Dataset
    rules: Exclusions  # with participant ids as in `dataset`
    sidecars: dict[tuple[str, str, str], list[Sidecar]]  # by task, observer and source
    table: pd.DataFrame  # the content of `inputs.csv`
    pilot_count: int  # participants whose pilot runs were dropped
    notes: list[str]

    def explain_missing_trials(self) -> str:
        """Return the error message for a study with no test trial to analyse."""
        if self.pilot_count:
            return (
                f"{self.study} has no test trials other than those of pilot runs, which a report omits. To analyse "
                f"them, run: {format_command('report', self.study, keep_all=True)}"
            )
        return f"{self.study} has no test trials yet, only practice or empty runs. Finish a run, or import data."


def load_report_inputs(
    store: StoreSnapshot, build_dataset: Callable[[StoreSnapshot], Dataset], rules: Exclusions
) -> ReportInputs:
    """Load the responses of `store` with `build_dataset`, which empties `store.runs`."""
    runs = [(run.path, run.sidecar) for run in store.runs if not (rules.pilots and is_pilot_run(run.sidecar))]
    imports = locate_imported_rows(store.runs)
    dataset = redact_labels(build_dataset(store), imports)
    aliases = make_participant_aliases(dataset, imports)
    _check_excluded_ids(rules, {*dataset.responses["participant"].unique(), *aliases.values()}, store)
    dataset = redact_participants(dataset, aliases)
    rules = rules.model_copy(update={"participants": [aliases.get(name, name) for name in rules.participants]})
    analysed = drop_pilot_rows(dataset) if rules.pilots else dataset
    pilot_count = dataset.responses["participant"].drop(analysed.responses.index).nunique()
    sidecars = defaultdict(list)
    for _, sidecar in runs:
        sidecars[sidecar.task, sidecar.observer, sidecar.source].append(sidecar)
    table = pd.DataFrame([_describe_input(store.study_directory, *run) for run in runs], columns=INPUT_COLUMNS)
    notes = list(_list_notes(store, dataset, pilot_count))
    if aliases:
        notes.append("Participant ids that were taken from file names are replaced by the ids of their imports.")
    return ReportInputs(store.study_directory, analysed, rules, sidecars, table, pilot_count, notes)


def _check_excluded_ids(rules: Exclusions, participant_ids: set[str], store: StoreSnapshot) -> None:
    for name in rules.participants:
        if name not in participant_ids and not store.withdrawals.find(name):
            raise UserError(f"exclusions.participants names {name!r}, who has no data. Correct the id in study.toml.")


def _describe_input(study: Path, path: Path, sidecar: Sidecar) -> list[str]:
    """Return a row of `inputs.csv`. An import's stored path can hold its file name, so a glob pattern stands for it."""
    if isinstance(sidecar, ImportSidecar):
        pattern = f"{IMPORT_DIRECTORY.as_posix()}/*{sidecar.id}.csv"
        return [pattern, hash_file(path), sidecar.id, sidecar.input.sha256, sidecar.bank_hash or ""]
    return [path.relative_to(study).as_posix(), hash_file(path), "", "", sidecar.bank_hash or ""]


def _list_notes(store: StoreSnapshot, dataset: Dataset, pilot_count: int) -> Iterator[str]:
    yield from dataset.notes
    yield from (f"Not used: {reason}." for reason in dataset.unusable_columns.values())
    if pilot_count:
        yield f"The pilot runs of {format_count(pilot_count, 'participant')} are omitted from every result and table."
    if store.unrecognised_files:
        yield (
            f"Not read: {format_count(len(store.unrecognised_files), 'file')} that cubeturn did not write. "
            "The status command lists such files."
        )
