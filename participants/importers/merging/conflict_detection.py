"""Planning an import: which incoming trials repeat or extend stored runs, and which conflict with them."""

import math
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import islice
from typing import Literal

import numpy as np

from ....core.messages import MAX_NAMES
from ...ids import normalise_id
from ...withdrawal.fingerprints import WithdrawalMatcher, compute_information_bits
from ...withdrawal.records import WithdrawalRecord
from ...withdrawal.rt_fingerprints import has_rts
from .content_matching import STRONG_BITS, find_content_matches
from .sequence_matching import NO_ROWS, Mask, Rows, TrialMatcher, TrialSequence

POSSIBLE_WITHDRAWAL_BITS = 2  # beyond those that the number of incoming sequences accounts for
CERTAIN_WITHDRAWAL_BITS = 14
REPEAT = "{new} has the trials that are in {old}"
OVERLAP = "{new} repeats trials that are in {old}"
EQUAL_RESPONSES = "{new} has the same responses as in {old}"

type Kind = Literal["duplicate", "other_trials", "chance", "other_group", "same_file", "repeated_rows", "withdrawn"]


@dataclass(frozen=True)
class Conflict:
    """A reason not to import the sequence `new`. For the kind "same_file", `new` is the file's first sequence."""

    kind: Kind
    new: TrialSequence
    old: TrialSequence  # the earlier rows concerned, or `new` if there are none
    template: str  # of `message`
    allows_add: bool = False
    is_uncertain: bool = False  # Two participants may have responded alike, so `distinct` overrides it.

    @property
    def message(self) -> str:
        old = self.old.source.title
        if self.old.task != self.new.task:
            old += f" under the task {self.old.task}"
        elif self.old.key != self.new.key:
            old += f" under the id {self.old.participant}"
        file = self.new.source.title
        return self.template.format(new=f"id {self.new.participant} in {file}", old=old, file=file)


@dataclass(frozen=True)
class MergePlan:
    """The outcome for each row of `matcher.table`."""

    matcher: TrialMatcher
    is_kept: Mask  # the first occurrence of each trial that the study will hold
    repeated: Rows  # the earlier row that a row repeats, or -1
    is_absorbed: Mask  # repeats that their file stores in place of the earlier row, so that a run is in one table
    is_withdrawn: Mask
    conflicts: list[Conflict] = field(default_factory=list)
    repeats: list[Conflict] = field(default_factory=list)  # exact ones, which an import skips

    def find_repeated_rows(self, rows: Rows | slice = slice(None)) -> Mask:
        """Return a mask of the rows that are repeated by any of `rows`."""
        return np.isin(np.arange(len(self.repeated)), self.repeated[rows])


def plan_merge(
    matcher: TrialMatcher,
    records: Sequence[WithdrawalRecord] = (),
    distinct: Collection[str] = (),
    removed: Rows = NO_ROWS,
    compare_details: bool = False,
) -> MergePlan:
    """Compare each incoming sequence with the stored ones, less the `removed` rows, and with earlier incoming ones.

    `records` are the withdrawals. The ids in `distinct` have new trials even if their responses match earlier ones.
    Without `compare_details`, the details of repeated trials are compared only between files of one name.
    """
    is_kept = ~matcher.is_incoming
    is_kept[removed] = False
    plan = MergePlan(matcher, is_kept, np.full(len(is_kept), -1), np.zeros_like(is_kept), np.zeros_like(is_kept))
    distinct_keys = set(map(normalise_id, distinct))
    withdrawals = WithdrawalMatcher(records, matcher.table, matcher.rt_hashes)
    earlier: dict[tuple[str, str], list[Rows]] = defaultdict(list)
    conflicts: list[Conflict] = []
    for new in matcher.sequences:
        if new.source.is_incoming:
            is_distinct = new.key[0] in distinct_keys
            conflicts += _plan_repeats(plan, new, earlier[new.key], is_distinct, compare_details)
            conflicts += _plan_additions(plan, new, earlier[new.key], is_distinct, withdrawals)
        if is_kept[new.rows].any():
            earlier[new.key].append(new.rows[is_kept[new.rows]])
    is_repeated = plan.find_repeated_rows()
    for match, is_weak in find_content_matches(matcher, is_kept, is_repeated):
        is_uncertain = not match.is_by_rt or match.bit_count < 2 * STRONG_BITS
        template = OVERLAP if match.is_by_rt else EQUAL_RESPONSES
        conflicts.append(Conflict("duplicate", match.new, match.old, template, is_weak, is_uncertain))
    # Without RTs, a repeat may be a coincidence if other participants of the same two tables have other trials.
    differing = {(item.new.origin, item.old.origin) for item in conflicts if item.kind == "other_trials"}
    for repeat in plan.repeats:
        if repeat.is_uncertain and (repeat.new.origin, repeat.old.origin) in differing:
            conflicts.append(replace(repeat, kind="chance", template=EQUAL_RESPONSES))
    conflicts += _compare_file_names(plan, is_repeated)
    plan.conflicts.extend(item for item in conflicts if not (item.is_uncertain and item.new.key[0] in distinct_keys))
    return plan


def _plan_repeats(
    plan: MergePlan, new: TrialSequence, olds: list[Rows], is_distinct: bool, compare_details: bool
) -> Iterator[Conflict]:
    """Enter in `plan` which rows of `olds` are repeated by `new`. Yield a conflict if labels or details differ."""
    matcher = plan.matcher
    if olds and not has_rts(matcher.rt[new.rows]):  # Equal responses in another run may be a coincidence.
        if is_distinct:
            olds = [rows for rows in olds if new.source.has_same_input(matcher.get_sequence(rows[0]).source)]
        else:
            olds = [rows for rows in olds if matcher.has_shared_run(new.rows, rows)]
    if not olds:
        return
    repeated = plan.repeated[new.rows] = matcher.match_repeats(new.rows, olds)
    count_additions = compare_details or bool((repeated >= 0).all())  # A longer file may add columns.
    for old in matcher.split_sources(repeated[repeated >= 0]):
        rows = new.rows[np.isin(repeated, old.rows)]
        repeat = Conflict("duplicate", new, old, REPEAT, is_uncertain=not has_rts(matcher.rt[rows]))
        plan.repeats.append(repeat)
        checks_details = compare_details or new.source.has_same_file(old.source)
        if matcher.has_other_labels(rows, old.rows, count_additions):
            yield replace(repeat, template=f"{REPEAT}, under another session, group or level")
        elif checks_details and matcher.has_other_details(rows, old.rows, count_additions):
            yield replace(repeat, template=f"{REPEAT}, with other details")


def _plan_additions(
    plan: MergePlan, new: TrialSequence, olds: list[Rows], is_distinct: bool, withdrawals: WithdrawalMatcher
) -> Iterator[Conflict]:
    """Enter in `plan` the rows of `new` that repeat nothing, and yield their conflicts with `olds`."""
    added = new.rows[plan.repeated[new.rows] < 0]
    if not len(added):
        return
    runs = plan.matcher.split_runs(added)
    parts = runs if len(runs) == 1 else [added, *runs]
    if withdrawals.records and (withdrawal := _match_withdrawal(plan.matcher, withdrawals, new, parts, is_distinct)):
        plan.is_withdrawn[added] = True
        yield withdrawal
        return
    plan.is_kept[added] = True
    yield from _find_doubled_rows(plan.matcher, new, added)
    yield from _find_overlaps(plan, new, added)
    if olds:
        yield from _find_reordered_copy(plan.matcher, new, parts, olds)
        for run in runs:
            yield from _compare_run(plan, new, run, np.concatenate(olds))


def _match_withdrawal(
    matcher: TrialMatcher, withdrawals: WithdrawalMatcher, new: TrialSequence, parts: list[Rows], is_distinct: bool
) -> Conflict | None:
    """Return a conflict if any of `parts` matches a withdrawn run too well for chance."""
    matches = [match for rows in parts for match in withdrawals.find_matches(rows, new.task, new.source_id)]
    first_incoming = matcher.sequence_index[np.searchsorted(matcher.is_incoming, True)]
    chance_bits = math.log2(len(matcher.sequences) - first_incoming)
    for match in sorted(matches, key=lambda match: -match.bit_count):
        is_certain = match.bit_count >= chance_bits + CERTAIN_WITHDRAWAL_BITS
        is_possible = match.has_same_source_id or match.bit_count >= chance_bits + POSSIBLE_WITHDRAWAL_BITS
        is_uncertain = not (is_certain and match.is_by_rt)
        if is_possible and not (is_uncertain and is_distinct):
            template = f"{{new}} {'has' if is_certain else 'may have'} the trials of a withdrawn participant"
            return Conflict("withdrawn", new, new, template, is_certain, is_uncertain)
    return None


def _find_doubled_rows(matcher: TrialMatcher, new: TrialSequence, rows: Rows) -> Iterator[Conflict]:
    """Yield a conflict if each of `rows` is doubled or, without RTs, if their second half repeats the first."""
    if matcher.has_consecutive_duplicates(rows):
        yield Conflict("repeated_rows", new, new, "{new} has many rows twice in a row", allows_add=True)
    elif len(rows) % 2 == 0 and not has_rts(matcher.rt[rows]):
        traits = np.nan_to_num(matcher.traits[rows], nan=-1)
        first_half, second_half = np.split(traits, 2)
        is_doubled = np.array_equal(first_half, second_half) or np.array_equal(traits[::2], traits[1::2])
        error_count = int((traits[:, 0] == 0).sum())  # The first trait is `correct`.
        if is_doubled and compute_information_bits(len(rows) // 2, error_count // 2) >= STRONG_BITS / 2:
            yield Conflict("repeated_rows", new, new, "{new} has each row twice", allows_add=True)


def _find_overlaps(plan: MergePlan, new: TrialSequence, added: Rows) -> Iterator[Conflict]:
    """Yield a conflict for each earlier sequence, of any id, with which `added` share many consecutive RTs."""
    matcher = plan.matcher
    for overlap in matcher.find_rt_overlaps(added):
        old = matcher.get_sequence(overlap[0])
        is_same_source = old.origin == new.origin
        if plan.is_kept[overlap].all() and (not is_same_source or matcher.has_rt_variance(added)):
            old = replace(old, rows=old.rows[np.isin(matcher.run[old.rows], matcher.run[overlap])])
            yield Conflict("repeated_rows" if is_same_source else "duplicate", new, old, OVERLAP, is_same_source)


def _find_reordered_copy(
    matcher: TrialMatcher, new: TrialSequence, parts: list[Rows], olds: list[Rows]
) -> list[Conflict]:
    """Return conflicts for the first of `olds`, or their union, of which one of `parts` is a reordered copy."""
    for old_rows in [*olds, np.concatenate(olds)] if len(olds) > 1 else olds:
        old_parts = [old_rows] if len(parts) > 1 else matcher.split_runs(old_rows)
        copied = [rows for rows in old_parts if any(matcher.is_reordered_copy(part, rows) for part in parts)]
        if not copied and len(old_parts) > 1 and matcher.is_reordered_copy(parts[0], old_rows):
            copied = old_parts
        if copied:
            return [Conflict("duplicate", new, old, OVERLAP) for old in matcher.split_sources(np.concatenate(copied))]
    return []


def _compare_run(plan: MergePlan, new: TrialSequence, run: Rows, old_rows: Rows) -> Iterator[Conflict]:
    """Yield conflicts unless `run` has other labels than `old_rows`, or follows a repeat of all with its labels."""
    matcher = plan.matcher
    group = matcher.group[run[0]]
    in_other_group = old_rows[(matcher.group[old_rows] >= 0) & (matcher.group[old_rows] != group)]
    if group >= 0 and len(in_other_group):
        old = matcher.split_sources(in_other_group)[0]
        yield Conflict("other_group", new, old, "{new} is in another group in {old}")
    same_run = matcher.select_same_run(run[0], old_rows)
    repeats = new.rows[np.isin(plan.repeated[new.rows], same_run)]
    olds = matcher.split_sources(same_run)
    if len(repeats) == len(same_run) and all(old.source.imported for old in olds) and (repeats < run[0]).all():
        plan.is_absorbed[repeats] = True
        return
    for old in olds:
        yield Conflict("other_trials", new, old, "{new} has other trials in {old}", allows_add=True)


def _compare_file_names(plan: MergePlan, is_repeated: Mask) -> Iterator[Conflict]:
    """Yield conflicts for files that do not repeat all of the import with their name. A longer file absorbs it."""
    matcher = plan.matcher
    sources = matcher.sources
    unrepeated_origins = np.unique(matcher.origin[plan.is_kept & ~is_repeated & ~matcher.is_incoming]).tolist()
    unrepeated = {origin for origin in unrepeated_origins if not sources[origin].is_resubmitted}
    by_file_key: dict[tuple[str, str], list[int]] = defaultdict(list)
    for origin in sorted(unrepeated):
        for key in sources[origin].file_keys:
            by_file_key[key].append(origin)
    for origin in np.unique(matcher.origin[matcher.is_incoming]):
        source = sources[origin]
        rows = matcher.get_rows(origin)
        repeats = rows[plan.repeated[rows] >= 0]
        old_origins = matcher.origin[plan.repeated[repeats]]
        if contained := [old for old in set(old_origins) - unrepeated if source.has_same_file(sources[old])]:
            plan.is_absorbed[repeats[np.isin(old_origins, contained)]] |= plan.is_kept[rows].any()
            continue
        same_names = dict.fromkeys(old for key in source.file_keys for old in by_file_key[key])
        same_files = (matcher.get_rows(old) for old in same_names if source.has_same_file(sources[old]))
        same_runs = (old_rows for old_rows in same_files if matcher.has_shared_run(rows, old_rows))
        for old_rows in islice(same_runs, MAX_NAMES):
            template = "a file named like {file} was imported before, with other contents"
            yield Conflict("same_file", matcher.get_sequence(rows[0]), matcher.select(old_rows), template, True)
