"""Choosing the imports that incoming files replace, and naming the options that resolve a conflict."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from ....core.errors import UserError
from ....core.messages import MAX_NAMES, format_count, format_option, join_truncated
from .conflict_detection import Conflict, MergePlan
from .sequence_matching import NO_ROWS, Mask, Rows, TrialMatcher, TrialSequence

MAX_LISTED_CONFLICTS = 3


class AmbiguousReplacementError(UserError):
    """A file could correct more than one import. The message lists them."""


@dataclass(frozen=True)
class Replacement:
    """The incoming source `origin` replaces `rows` of the stored import `target`. Both index `TrialMatcher.sources`."""

    origin: int
    target: int
    rows: Rows


def select_replacements(plan: MergePlan, targets: Sequence[int] = ()) -> Iterator[Replacement]:
    """Yield the one import that each conflicting file replaces or, if given, the replacement of all `targets`."""
    matcher = plan.matcher
    conflicts_by_file = defaultdict(list)
    for conflict in plan.conflicts:
        if conflict.old.source.is_stored_import:
            conflicts_by_file[conflict.new.origin].append(conflict)
    for target in targets:
        conflicts = [conflict for conflict in plan.conflicts if conflict.old.origin == target]
        origins = [conflict.new.origin for conflict in _select_kind(conflicts, "duplicate") or conflicts]
        first_incoming = int(matcher.origin[matcher.is_incoming].min())
        yield Replacement(min(origins, default=first_incoming), target, matcher.get_rows(target))
    if targets:
        return
    is_repeated = plan.find_repeated_rows()
    for origin, conflicts in conflicts_by_file.items():
        candidates = _find_candidates(plan, origin, conflicts, is_repeated)
        if len(candidates) > 1:
            raise AmbiguousReplacementError(_list_candidates(matcher, origin, candidates))
        if candidates and len(rows := _select_replaced_rows(matcher, origin, candidates[0], conflicts)):
            yield Replacement(origin, candidates[0], rows)


def _select_kind(conflicts: Sequence[Conflict], kind: str) -> list[Conflict]:
    return [conflict for conflict in conflicts if conflict.kind == kind]


def _list_old_origins(conflicts: Sequence[Conflict]) -> list[int]:
    return list(dict.fromkeys(conflict.old.origin for conflict in conflicts))


def _find_candidates(plan: MergePlan, origin: int, conflicts: list[Conflict], is_repeated: Mask) -> list[int]:
    """Return the imports that the file `origin` may correct: by its trials, else by its ids, else by its name."""
    if by_trials := _list_old_origins(_select_kind(conflicts, "duplicate")):
        return by_trials
    matcher = plan.matcher
    source = matcher.sources[origin]
    by_ids = _list_old_origins(_select_kind(conflicts, "other_trials"))
    if not source.prefix:  # The file may lack the prefix that it had.
        source_keys = {new.source_key for new in matcher.sequences_by_origin[origin]}
        prefixed = (old for old in matcher.sequences if old.source.is_stored_import and old.source.prefix)
        by_ids += [old.origin for old in prefixed if old.source_key in source_keys]
    repeated_origins = {repeat.old.origin for repeat in plan.repeats if repeat.new.origin == origin}
    extended_origins = {old for old in repeated_origins if source.has_same_file(matcher.sources[old])}
    candidates = [
        old
        for old in dict.fromkeys(by_ids or _list_old_origins(conflicts))
        if old in extended_origins or not is_repeated[matcher.get_rows(old)].all()
    ]
    candidates = [old for old in candidates if old in repeated_origins] or candidates
    for key in source.file_keys:
        candidates = [old for old in candidates if key in matcher.sources[old].file_keys] or candidates
    return candidates


def _select_replaced_rows(matcher: TrialMatcher, origin: int, target: int, conflicts: list[Conflict]) -> Rows:
    """Return all of `target` for a file of its name; else the runs that it resembles, or a participant's only run."""
    if set(matcher.sources[origin].file_keys) & set(matcher.sources[target].file_keys):
        return matcher.get_rows(target)
    conflicts = [conflict for conflict in conflicts if conflict.old.origin == target]
    corrections = _select_kind(conflicts, "duplicate")
    matched = {conflict.new for conflict in corrections}
    for conflict in _select_kind(conflicts, "other_trials"):
        if conflict.new not in matched and len(matcher.split_runs(conflict.old.rows)) == 1:
            corrections.append(conflict)
    return np.unique(np.concatenate([NO_ROWS, *(conflict.old.rows for conflict in corrections)]))


def _list_candidates(matcher: TrialMatcher, origin: int, candidates: Sequence[int]) -> str:
    entries = []
    for target in candidates[:MAX_NAMES]:
        sidecar = matcher.sources[target].imported
        assert sidecar
        options = format_option("replace_import", sidecar.id)
        if sidecar.prefix:
            options += f" and {format_option('prefix', sidecar.prefix)}"
        trials = matcher.table.take(matcher.get_rows(target))
        facts = [sidecar.input.name, *(f"{name} {value}" for name, value in sidecar.set.items())]
        facts.append(f"{format_count(len(trials), 'trial')} of {join_truncated(trials['participant'].unique(), 3)}")
        entries.append(f"{options} ({', '.join(filter(None, facts))}, {trials['correct'].mean():.0%} correct)")
    return (
        f"{matcher.sources[origin].title} could correct {len(candidates)} imports. Name the one that it replaces in "
        f"full, or each if there are several: {'; '.join(entries)}."
    )


def apply_replacements(plan: MergePlan, replacements: Collection[Replacement]) -> MergePlan:
    """Return `plan`, which was made without the replaced rows, less the conflicts that those rows also had."""
    matcher = plan.matcher
    is_absorbed = plan.is_absorbed.copy()
    replaced_runs = set()
    for replacement in replacements:
        rows = matcher.get_rows(replacement.origin)
        is_absorbed[rows] |= np.isin(plan.repeated[rows], matcher.get_rows(replacement.target))
        for old in matcher.sequences_by_origin[replacement.target]:
            replaced_runs |= {(replacement.origin, old.key, run) for run in np.unique(matcher.run[old.rows])}
    correcting_origins = {replacement.origin for replacement in replacements}

    def is_resolved(conflict: Conflict) -> bool:
        new = conflict.new
        if conflict.kind == "other_trials":
            return all((new.origin, new.key, run) in replaced_runs for run in np.unique(matcher.run[new.rows]))
        if conflict.kind == "withdrawn":
            return conflict.allows_add
        return conflict.kind == "same_file" and new.origin in correcting_origins

    return replace(plan, is_absorbed=is_absorbed, conflicts=[item for item in plan.conflicts if not is_resolved(item)])


def find_renamed_ids(plan: MergePlan, replacements: Collection[Replacement]) -> dict[int, dict[str, str]]:
    """Return, by replaced import, the new id of each participant whose id changes. `plan` has the replaced rows."""
    matcher = plan.matcher
    is_superseded = np.zeros_like(plan.is_kept)
    successors: dict[TrialSequence, TrialSequence] = {}
    for replacement in replacements:
        is_superseded[replacement.rows] = True
        news = {new.source_key: new for new in matcher.sequences_by_origin[replacement.origin]}
        olds = matcher.sequences_by_origin[replacement.target]
        successors |= {old: news[old.source_key] for old in olds if old.source_key in news}
    is_superseded &= ~plan.find_repeated_rows()
    duplicates = sorted(_select_kind(plan.conflicts, "duplicate"), key=lambda conflict: not conflict.is_uncertain)
    matches: dict[TrialSequence, set[TrialSequence]] = defaultdict(set)
    for conflict in duplicates:
        matches[conflict.new].add(matcher.get_sequence(conflict.old.rows[0]))
    for conflict in duplicates:
        old = matcher.get_sequence(conflict.old.rows[0])
        successor = successors.setdefault(old, conflict.new)
        # An uncertain match overrides an equal id only if that id matches other trials, as when ids were swapped.
        if not conflict.is_uncertain or old not in matches.get(successor, {old}):
            successors[old] = conflict.new
    renamed: dict[int, dict[str, str]] = defaultdict(dict)
    for old, new in successors.items():
        if old.key[0] != new.key[0] and is_superseded[old.rows].any():
            renamed[old.origin][old.participant] = new.participant
    return dict(renamed)


def describe_conflicts(conflicts: Sequence[Conflict], hints: Sequence[str]) -> str:
    """Return the error message for `conflicts`, with `hints` and the other options that resolve all of them."""
    by_sequence: dict[TrialSequence, Conflict] = {}
    for conflict in sorted(conflicts, key=lambda conflict: (conflict.kind == "chance", conflict.allows_add)):
        by_sequence.setdefault(conflict.new, conflict)
    messages = [conflict.message for conflict in list(by_sequence.values())[:MAX_LISTED_CONFLICTS]]
    if len(by_sequence) > len(messages):
        messages.append(f"and {format_count(len(by_sequence) - len(messages), 'more conflict')}")
    hints = [*hints, _suggest_add(conflicts), _suggest_labels(conflicts)]
    return " ".join([f"Nothing was imported: {'; '.join(messages)}.", *filter(None, hints)])


def _suggest_labels(conflicts: Sequence[Conflict]) -> str:
    """Return the hint for `constants` and `prefix` or, if neither resolves `conflicts`, for editing the file."""
    kinds = {conflict.kind for conflict in conflicts}
    across_sources = [conflict for conflict in conflicts if conflict.old.origin != conflict.new.origin]
    session = format_option("constants", {"session": "NAME"})
    prefix = format_option("prefix", "TEXT")
    if any(conflict.old.source.is_incoming for conflict in across_sources):
        return (
            "If files that conflict with each other are of other sessions or participants, import them one at a time, "
            f"with {session} or {prefix}."
        )
    if len(across_sources) == len(conflicts) and "duplicate" not in kinds:
        session_hint = f"If it is another session, pass {session}. " if kinds <= {"other_trials", "same_file"} else ""
        return f"{session_hint}If these ids belong to other participants, pass {prefix}."
    if "withdrawn" in kinds:
        return "If the participant has withdrawn, you can also delete their trials from the file."
    return "If the file holds trials twice, or under the wrong id or label, fix it. A copy needs no import."


def _suggest_add(conflicts: Sequence[Conflict]) -> str:
    """Return the hint for `add` and `distinct`, or "" unless they resolve all `conflicts`."""
    uncertain_ids = list(dict.fromkeys(conflict.new.participant for conflict in conflicts if conflict.is_uncertain))
    certain = [conflict for conflict in conflicts if not conflict.is_uncertain]
    add = format_option("add", True)
    if not all(conflict.allows_add for conflict in certain):
        return ""
    if uncertain_ids:
        options = format_option("distinct", uncertain_ids) + (f" and {add}" if certain else "")
        return f"If these are new trials whose responses are equal by chance, pass {options}."
    if _select_kind(certain, "withdrawn"):
        return f"To import only the other trials, pass {add}."
    return f"If it holds more trials of the same session, or new participants, pass {add}."
