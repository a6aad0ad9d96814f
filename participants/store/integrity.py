"""Integrity checks of stored runs, and the messages that explain how to repair each issue."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime
from itertools import combinations, permutations
from pathlib import Path

from ...core.errors import UserError
from ...core.messages import format_command, format_option
from ..ids import normalise_id
from ..registry import RECORD_FILE_NAME, Participant
from .runs import Run, StoredTableParser, hash_table
from .sidecars import ImportSidecar, ModelSidecar, SessionSidecar, Sidecar


@dataclass(frozen=True)
class IntegrityIssue:
    """A file or a directory that prevents the analysis of the study."""

    path: Path
    message: str  # names the file and the repair
    participant: str | None = None  # the id of the participant whose directory holds `path`


def read_run(
    study_directory: Path, path: Path, sidecar: Sidecar, participant: Participant | None, parser: StoredTableParser
) -> Run[Sidecar] | None:
    """Return the run at `path`, or None if its session ended before the first trial. Raise `UserError` if invalid."""
    _check_location(path, study_directory / sidecar.relative_path)
    if isinstance(sidecar, SessionSidecar):
        _check_registration(study_directory, path, sidecar, participant)
    if not path.exists():
        if isinstance(sidecar, SessionSidecar) and not (sidecar.sha256 or sidecar.ended or sidecar.resumed):
            return None
        raise UserError(f"{path} is missing, though its sidecar exists. {_get_repair_hint(study_directory, sidecar)}")
    content = path.read_bytes()
    try:
        if sidecar.sha256 not in (None, hash_table(content)):
            raise ValueError("its checksum differs")
        run = Run.from_table(path, sidecar, parser.parse(content))
        if isinstance(sidecar, SessionSidecar) and not sidecar.sha256:
            _check_rows(run, sidecar)
    except ValueError as error:
        reason = " ".join(str(error)[:80].split())
        hint = _get_repair_hint(study_directory, sidecar)
        raise UserError(f"{path} is damaged, or was edited or saved from a spreadsheet ({reason}). {hint}") from None
    return run


def _check_location(path: Path, expected_path: Path) -> None:
    """Raise `UserError` unless the table `path` equals `expected_path`, ignoring case."""
    if str(path).casefold() == str(expected_path).casefold():
        return
    displayed_path = path if path.exists() else path.with_suffix(".json")
    if expected_path.exists():
        raise UserError(
            f"{displayed_path} is a copy of {expected_path}, and would be counted twice. Keep the more complete of "
            "the two, under that name."
        )
    raise UserError(f"{displayed_path} belongs at {expected_path}. Move it there.")


def find_cross_run_issues(runs: Sequence[Run[Sidecar]]) -> Iterator[IntegrityIssue]:
    """Yield an issue for valid tables that must not be analysed together, as after copying files by hand."""
    imports = {run.sidecar.id: run for run in runs if isinstance(run.sidecar, ImportSidecar)}
    if not imports:
        return
    for run in imports.values():
        for replaced in filter(None, map(imports.get, _get_replaced_ids(run.sidecar))):
            hint = "Move it and its sidecar out of the study."
            yield IntegrityIssue(replaced.path, f"{replaced.path} was replaced by {run.path.name}, and is back. {hint}")
    reported_paths = set()
    for first, second, participant_id in find_uncompared_runs(runs):
        if (first.path, second.path) not in reported_paths:
            reported_paths.add((first.path, second.path))
            yield IntegrityIssue(
                second.path,
                f"{first.path} and {second.path} both hold an id {participant_id}, and were stored on different "
                "computers. Move the one that was copied in, and its sidecar, out of the study, and run: "
                f"{format_command('merge', 'STUDY', 'OTHER_COPY')}",
            )


def find_uncompared_runs[SidecarT: Sidecar](
    runs: Sequence[Run[SidecarT]],
) -> Iterator[tuple[Run[SidecarT], Run[SidecarT], str]]:
    """Yield each pair of `runs`, in their order, that no import compared, with an id that both hold in one session."""
    runs_by_participant: dict[tuple[str, str], list[tuple[Run[SidecarT], str]]] = defaultdict(list)
    for run in runs:
        if run.sidecar.observer == "human":
            for participant_id in run.list_participants():
                runs_by_participant[normalise_id(participant_id), run.sidecar.task].append((run, participant_id))
    for candidates in runs_by_participant.values():
        for (first, first_id), (second, second_id) in combinations(candidates, 2):
            if _were_compared(first.sidecar, second.sidecar):
                continue
            if first_id != second_id or not _have_disjoint_sessions(first, second, first_id):
                yield first, second, first_id


def explain_orphan_file(study_directory: Path, path: Path) -> str:
    """Return the message for a file that resembles a stored table or record, but belongs to no run."""
    originals = [sibling for sibling in sorted(path.parent.iterdir()) if sibling != path and sibling.stem in path.name]
    if originals:
        original = min(originals, key=lambda candidate: candidate.suffix != path.suffix)
        return (
            f"{path} is a copy of {original.name}. Keep the more complete of the two, as cubeturn wrote it and under "
            "that name, and move the other out of the study."
        )
    return (
        f"{path} has lost its sidecar, or was added manually. Copy {path.stem}.json back beside it, or move it out "
        f"of the study and run: {format_command('import_data', study_directory, 'FILE')}"
    )


def explain_id_collision(study_directory: Path, directory: Path) -> str:
    """Return the message for a participant's `directory` that another with the same id was copied over."""
    return (
        f"{directory} holds files of two participants who were both given the id {directory.name}, as after copying "
        "one computer's files over another's. Restore the directory from one computer's copy of the study, and add "
        f"the other's with: {format_command('merge', study_directory, 'OTHER_COPY', prefix='B-')}"
    )


def explain_reused_id(study_directory: Path, directory: Path) -> str:
    """Return the message for a `directory` whose id has withdrawn, and that holds a different participant."""
    return (
        f"{directory} is not the participant {directory.name} who withdrew, and was copied in from another computer. "
        "Move it back into that computer's copy of the study, and run: "
        f"{format_command('merge', study_directory, 'OTHER_COPY', prefix='B-')}"
    )


def explain_nested_directory(study_directory: Path, directory: Path) -> str:
    """Return the hint for a `directory` inside `study` that holds the participants or the models of another copy."""
    if directory.is_relative_to(study_directory / "models"):
        return f"Move {directory} out of the study."
    merge_command = format_command("merge", study_directory, "OTHER_COPY")
    return f"Move {directory} out of the study, as OTHER_COPY/participants, and run: {merge_command}"


def _get_repair_hint(study_directory: Path, sidecar: Sidecar) -> str:
    """Return how to repair the missing or damaged table of `sidecar`."""
    if isinstance(sidecar, ModelSidecar):
        return f"Delete both files, and run: {format_command('score', study_directory, model='MODEL')}"
    if isinstance(sidecar, ImportSidecar):
        prefix_hint = f" with {format_option('prefix', sidecar.prefix)}" if sidecar.prefix else ""
        file_name = sidecar.input.name or "its file"
        return (
            "Restore it from a copy; or move it and its sidecar out of the study, and "
            f"import {file_name} again{prefix_hint}."
        )
    return (
        "Restore it and its sidecar from a copy. If there is none, move both out of the study, and import the "
        f"remaining trials: {format_command('import_data', study_directory, 'FILE')}"
    )


def _check_registration(
    study_directory: Path, path: Path, sidecar: SessionSidecar, participant: Participant | None
) -> None:
    """Raise `UserError` unless the run at `path` was recorded under the registration `participant`."""
    if participant is None:
        raise UserError(f"{path} has no valid {RECORD_FILE_NAME} beside it. Restore that from a copy.")
    try:
        predates_registration = datetime.fromisoformat(sidecar.started) < datetime.fromisoformat(participant.registered)
    except ValueError, TypeError:
        raise UserError(
            f"{path.with_suffix('.json')} or its {RECORD_FILE_NAME} has a damaged time. Restore both."
        ) from None
    # Format 1 does not record `registered` in the sidecar.
    has_other_registration = (
        sidecar.registered != participant.registered if sidecar.registered else predates_registration
    )
    if has_other_registration:
        raise UserError(explain_id_collision(study_directory, path.parent))


def _check_rows(run: Run[Sidecar], sidecar: SessionSidecar) -> None:
    """Raise `ValueError` unless an unsealed `run` is a prefix of its plan, or the entire plan if it is complete."""
    if foreign_ids := set(run.list_participants()) - {sidecar.participant}:
        raise ValueError(f"it belongs to {sidecar.participant}, but its rows say {min(foreign_ids)}")
    if run.get_column("trial") != list(range(1, len(run.table) + 1)):
        raise ValueError("trials are duplicated, missing or out of order")
    test_trial_ids = [trial_id for trial_id, practice in run.iter_rows(["trial_id", "practice"]) if not practice]
    expected_ids = sidecar.plan.test if sidecar.ended == "complete" else sidecar.plan.test[: len(test_trial_ids)]
    if test_trial_ids != expected_ids:
        raise ValueError("its trials are not those of its plan")


def _get_replaced_ids(sidecar: Sidecar) -> list[str]:
    return sidecar.replaces if isinstance(sidecar, ImportSidecar) else []


def _were_compared(first: Sidecar, second: Sidecar) -> bool:
    """Return True if one was imported while the study held the other, or an import that the other replaces.

    Format 1 did not record that, and its imports count as compared.
    """
    sidecars = [sidecar for sidecar in (first, second) if not isinstance(sidecar, ModelSidecar)]
    if first is not second and len({sidecar.id for sidecar in sidecars}) == 1:
        return False
    matches = [
        set(sidecar.beside).intersection([counterpart.id, *_get_replaced_ids(counterpart)])
        for sidecar, counterpart in permutations(sidecars, 2)
        if isinstance(sidecar, ImportSidecar) and sidecar.beside is not None
    ]
    return not matches or first is second or any(matches)


def _have_disjoint_sessions(first: Run[Sidecar], second: Run[Sidecar], participant_id: str) -> bool:
    """Return True if every row of `participant_id` in the two runs has a session, and they share none."""
    first_sessions = _get_sessions(first, participant_id)
    second_sessions = _get_sessions(second, participant_id)
    return None not in first_sessions | second_sessions and first_sessions.isdisjoint(second_sessions)


def _get_sessions(run: Run[Sidecar], participant_id: str) -> set[object]:
    return {session for row_id, session in run.iter_rows(["participant", "session"]) if row_id == participant_id}
