"""Stored and incoming trials as sequences, and the matching of their rows in order."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ....core.columns import get_unfolded_name
from ...ids import normalise_id
from ...store.sidecars import ImportSidecar, SessionSidecar
from ...withdrawal.rt_fingerprints import NO_HASH, WINDOW_LENGTH, has_rts, hash_windows

type Rows = NDArray[np.intp]
type Mask = NDArray[np.bool_]

NO_ROWS: Rows = np.empty(0, np.intp)
MIN_ALIGNED_WINDOWS = 10  # 15 consecutive RTs are never equal by chance.
MAX_FIXED_RT_COUNT = 12  # A sequence with at most this many distinct RTs may repeat itself by design.
MAX_WINDOW_OCCURRENCES = 6  # Only this many earlier occurrences of a window are compared.
MIN_SHARED_TRIALS = 10
VALUE_TOLERANCE = 0.00501  # for numbers other than RTs
MIN_RT_DECIMALS = 2  # of a second, to which a spreadsheet may round
IGNORED_COLUMNS = ("participant", "observer", "source", "task", "group", "run", "input_row", "origin", "rt")


@dataclass(frozen=True)
class TrialSource:
    """A stored table, or one task's trials in an incoming file."""

    title: str
    sidecar: SessionSidecar | ImportSidecar
    is_incoming: bool
    is_resubmitted: bool = False  # a stored import whose unchanged file was passed again, and skipped

    @property
    def imported(self) -> ImportSidecar | None:
        return self.sidecar if isinstance(self.sidecar, ImportSidecar) else None

    @property
    def prefix(self) -> str:
        return self.imported.prefix if self.imported else ""

    @property
    def is_stored_import(self) -> bool:
        return bool(self.imported) and not self.is_incoming

    @property
    def file_keys(self) -> list[tuple[str, str]]:
        """Return the keys that two imports of a task share if their files have the same bytes, or the same name."""
        sidecar = self.imported
        return [(sidecar.task, sidecar.input.sha256), (sidecar.task, sidecar.input.name_hash)] if sidecar else []

    @property
    def constants(self) -> dict[str, str]:
        return self.imported.set if self.imported else {}

    def has_same_input(self, stored: TrialSource) -> bool:
        """Return True if `stored` was imported from the same bytes, with the same constants."""
        return bool(self.imported) and (self.file_keys[:1], self.constants) == (stored.file_keys[:1], stored.constants)

    def has_same_file(self, stored: TrialSource) -> bool:
        """Return True if `stored` has this file's name or bytes, and no other prefix or `participant` was set."""
        has_other_id = self.constants.get("participant") not in (None, stored.constants.get("participant"))
        is_separate = stored.is_incoming or self.prefix not in ("", stored.prefix) or has_other_id
        return not is_separate and not set(self.file_keys).isdisjoint(stored.file_keys)


@dataclass(frozen=True, eq=False)
class TrialSequence:
    """One participant's trials of one task in one source, in order."""

    rows: Rows
    origin: int  # the index of `source`
    source: TrialSource
    participant: str
    task: str

    @property
    def source_id(self) -> str:
        return self.participant.removeprefix(self.source.prefix)

    @cached_property
    def key(self) -> tuple[str, str]:
        return normalise_id(self.participant), self.task

    @cached_property
    def source_key(self) -> tuple[str, str]:
        return normalise_id(self.source_id), self.task


class TrialMatcher:
    """Compares the rows of `table`: the stored ones, then the incoming ones. Its column `origin` indexes `sources`.

    `traits` are the columns that describe a trial, and `conditions` those of them that every file has. `named_run`,
    `session` and the `factors` are labels, which assign a trial to a run. All other columns are details.
    """

    def __init__(
        self,
        table: pd.DataFrame,
        sources: Sequence[TrialSource],
        *,
        traits: Sequence[str],
        conditions: Sequence[str],
        factors: Sequence[str],
    ) -> None:
        self.table = table
        self.sources = sources
        self.conditions = conditions
        self.rt = table["rt"].to_numpy(float)
        self.origin = table["origin"].to_numpy()
        self.is_incoming: Mask = np.array([source.is_incoming for source in sources])[self.origin]
        self.label_names = ["named_run", "session", *factors]
        self.labels = np.column_stack([_encode_labels(table[name]) for name in self.label_names])
        self.run = pd.DataFrame(self.labels).groupby(list(range(len(self.label_names)))).ngroup().to_numpy()
        self.group = _encode_labels(table["group"])
        self.traits = np.column_stack([_encode_values(table[name]) for name in traits])
        details = table.columns.difference([*IGNORED_COLUMNS, *self.label_names, *map(get_unfolded_name, traits)])
        self._details = np.column_stack([_encode_values(table[name]) for name in details])
        self._segment = 2 * self.run + table["practice"].fillna(False).to_numpy(bool)
        groups = table.groupby(["origin", "participant", "task"], sort=False)
        group_index = groups.ngroup().to_numpy()
        order = np.argsort(group_index, kind="stable")
        self.rt_hashes = np.empty(len(table), np.uint64)
        self.rt_hashes[order] = hash_windows(self.rt[order], group_index[order])
        self.sequences: list[TrialSequence] = []
        self.sequences_by_origin: dict[int, list[TrialSequence]] = defaultdict(list)
        self.sequence_index = np.empty(len(table), np.intp)
        self._position = np.empty(len(table), np.intp)
        for (origin, participant, task), rows in sorted(groups.indices.items(), key=lambda item: item[1][0]):
            for part in self._split_at_restarts(rows):
                self.sequence_index[part] = len(self.sequences)
                self._position[part] = np.arange(len(part))
                self.sequences.append(TrialSequence(part, int(origin), sources[origin], participant, task))
                self.sequences_by_origin[origin].append(self.sequences[-1])

    def _split_at_restarts(self, rows: Rows) -> list[Rows]:
        """Split `rows` where their first RTs recur, as in a file that was appended to itself."""
        hashes = self.rt_hashes[rows]
        restarts = np.flatnonzero(hashes == hashes[0])[1:] if hashes[0] != NO_HASH else NO_ROWS
        return np.split(rows, restarts) if len(restarts) and self.has_rt_variance(rows) else [rows]

    def get_sequence(self, row: int) -> TrialSequence:
        return self.sequences[int(self.sequence_index[row])]

    def get_rows(self, origin: int) -> Rows:
        return np.concatenate([NO_ROWS, *(sequence.rows for sequence in self.sequences_by_origin[origin])])

    def select(self, rows: Rows) -> TrialSequence:
        """Return `rows`, which are of one source, with the participant and task of the first."""
        return replace(self.get_sequence(rows[0]), rows=rows)

    def split_sources(self, rows: Rows) -> list[TrialSequence]:
        return [self.select(rows[self.origin[rows] == origin]) for origin in np.unique(self.origin[rows])]

    def split_runs(self, rows: Rows) -> list[Rows]:
        return [rows[self.run[rows] == run] for run in np.unique(self.run[rows])]

    def has_rt_variance(self, rows: Rows) -> bool:
        return len(np.unique(self.rt[rows])) > MAX_FIXED_RT_COUNT

    def has_other_run(self, first: int, second: int) -> bool:
        """Return True if both rows have a value for some label, and those values differ."""
        labels = self.labels[[first, second]]
        return bool(((labels[0] != labels[1]) & (labels >= 0).all(axis=0)).any())

    def select_same_run(self, row: int, old_rows: Rows) -> Rows:
        """Return those of `old_rows` that may be in the session, run and levels of `row`.

        If an old row has no value for a label, that counts only if its file cannot have had one that was not read.
        """
        source = self.get_sequence(row).source
        is_constant = np.array([name.removeprefix("named_") in source.constants for name in self.label_names])
        origins, origin_index = np.unique(self.origin[old_rows], return_inverse=True)
        has_all_labels = [  # Format 1, whose sidecars lack `beside`, dropped sessions and factors.
            old.imported and (old.is_incoming or old.imported.beside is not None) and not source.has_same_file(old)
            for old in (self.sources[origin] for origin in origins)
        ]
        old_labels = self.labels[old_rows]
        is_comparable = (old_labels >= 0) | is_constant | np.array(has_all_labels, bool)[origin_index, None]
        is_other_label = (self.labels[row] >= 0) & (self.labels[row] != old_labels) & is_comparable
        return np.asarray(old_rows[~is_other_label.any(axis=1)])

    def has_shared_run(self, new: Rows, old: Rows) -> bool:
        return any(len(self.select_same_run(run[0], old)) for run in self.split_runs(new))

    def has_other_labels(self, new: Rows, old: Rows, count_additions: bool) -> bool:
        """Return True if `new` changes or drops a label or the group of `old`, or with `count_additions` adds one."""
        constants = self.get_sequence(new[0]).source.constants
        is_dropped = np.array([constants.get(name) == "" for name in (*self.label_names[1:], "group")])
        incoming, stored = (np.column_stack([self.labels[rows, 1:], self.group[rows]]) for rows in (new, old))
        return bool(((incoming != stored) & ((incoming >= 0) | is_dropped) & ((stored >= 0) | count_additions)).any())

    def has_other_details(self, new: Rows, old: Rows, count_additions: bool) -> bool:
        """Return True if `new` changes a detail of `old`, or with `count_additions` adds one."""
        is_changed = np.abs(self._details[new] - self._details[old]) > VALUE_TOLERANCE
        is_added = ~np.isnan(self._details[new]) & np.isnan(self._details[old])
        return bool((is_changed | (count_additions & is_added)).any())

    def match_repeats(self, new: Rows, olds: Sequence[Rows]) -> Rows:
        """Return, for each of `new`, the row in `olds` that it repeats, or -1.

        A repeat is exact and in order, and continues to the end of a run on one side or the other.
        """
        repeated = np.full(len(new), -1)
        ends = self._find_run_ends(new)
        start = 0
        while start < len(new):
            matches = (match for old in olds for match in self._match_from(new[start:], ends - start, old, repeated))
            match = max(matches, key=len, default=NO_ROWS)
            repeated[start : start + len(match)] = match
            start = start + len(match) if len(match) else ends[ends > start][0]
        return repeated

    def _match_from(self, new: Rows, new_ends: Rows, old: Rows, used: Rows) -> Iterator[Rows]:
        """Yield each range of `old` that `new` begins with. Without RTs, only a complete range is a repeat."""
        tolerance = self._get_rt_tolerance(new, old)
        old_ends = self._find_run_ends(old)
        is_timed = has_rts(self.rt[new])
        starts = np.arange(len(old)) if is_timed else np.append(0, old_ends[:-1])
        for start in starts[self._compare_rows(new[:1], old[starts], tolerance)]:
            candidates = old[start : start + len(new)]
            if not self._compare_rows(
                new[: len(candidates)][:WINDOW_LENGTH], candidates[:WINDOW_LENGTH], tolerance
            ).all():
                continue
            is_equal = self._compare_rows(new[: len(candidates)], candidates, tolerance) & ~np.isin(candidates, used)
            lengths = np.concatenate([new_ends, old_ends - start])
            length = lengths[lengths <= np.append(is_equal, False).argmin()].max(initial=0)
            starts_run = (start == 0 or start in old_ends) and not self.has_other_run(new[0], old[start])
            is_complete = starts_run and (length == len(candidates) or (not is_timed and length in new_ends))
            if (length >= WINDOW_LENGTH and is_timed) or (length and is_complete):
                yield candidates[:length]
                if length == len(candidates):
                    return

    def _find_run_ends(self, rows: Rows) -> Rows:
        """Return the position after each run's last row. Practice counts as a run."""
        return np.append(np.flatnonzero(np.diff(self._segment[rows])) + 1, len(rows))

    def _get_rt_tolerance(self, first: Rows, second: Rows) -> float:
        """Return half a unit of the last decimal of the more coarsely rounded RTs."""
        for decimals in range(MIN_RT_DECIMALS, 7):
            scaled_rts = (np.nan_to_num(self.rt[rows]) * 10**decimals for rows in (first, second))
            if any(np.abs(scaled - scaled.round()).max() < 1e-4 for scaled in scaled_rts):
                break
        return 0.5 * 10.0**-decimals + 1e-9

    def _compare_rows(self, first: Rows, second: Rows, rt_tolerance: float) -> Mask:
        """Compare RTs and traits row by row. A trait that only one side has is ignored."""
        has_equal_rt = np.isclose(self.rt[first], self.rt[second], 0, rt_tolerance, equal_nan=True)
        has_other_trait = (np.abs(self.traits[first] - self.traits[second]) > VALUE_TOLERANCE).any(axis=-1)
        return np.asarray(has_equal_rt & ~has_other_trait)

    def is_reordered_copy(self, new: Rows, old: Rows) -> bool:
        """Return True if both have the same RTs in any order, or the shorter has 60% of its trials in the other."""
        if min(len(new), len(old)) < WINDOW_LENGTH or not has_rts(self.rt[new]):
            return False
        is_comparable = len(new) == len(old) and self.has_rt_variance(new)
        tolerance = self._get_rt_tolerance(new, old)
        if is_comparable and np.allclose(np.sort(self.rt[new]), np.sort(self.rt[old]), 0, tolerance, equal_nan=True):
            return True
        # Only RTs that occur once on each side count, since RTs that were read once a frame recur by chance.
        min_count = max(MIN_SHARED_TRIALS, 0.6 * min(len(new), len(old)))
        new, old = (rows[~pd.Index(self.rt[rows].round(3)).duplicated(keep=False)] for rows in (new, old))
        _, in_new, in_old = np.intersect1d(self.rt[new].round(3), self.rt[old].round(3), return_indices=True)
        return bool(self._compare_rows(new[in_new], old[in_old], 0.001).sum() >= min_count)

    def find_rt_overlaps(self, rows: Rows) -> Iterator[Rows]:
        """Yield earlier rows, of any participant, with which `rows` share a long range of consecutive RTs."""
        later, earlier = self._equal_windows
        selected = np.arange(*np.searchsorted(later, [rows[0], rows[-1] + 1]))
        selected = selected[np.isin(later[selected], rows)]
        old = earlier[selected]
        alignments = np.column_stack([self.sequence_index[old], self._position[old] - self._position[later[selected]]])
        for alignment, window_count in zip(*np.unique(alignments, axis=0, return_counts=True), strict=True):
            shorter_length = min(len(rows), len(self.sequences[alignment[0]].rows))
            if window_count >= min(MIN_ALIGNED_WINDOWS, (shorter_length - WINDOW_LENGTH + 1) / 3):
                yield old[(alignments == alignment).all(axis=1)]

    @cached_property
    def _equal_windows(self) -> tuple[Rows, Rows]:
        """Return the later rows, sorted, at which a repeated RT window begins, and the earlier row of each."""
        windows = pd.DataFrame({"hash": self.rt_hashes, "row": np.arange(len(self.rt_hashes))})
        shared = windows[(self.rt_hashes != NO_HASH) & windows["hash"].duplicated(keep=False)]
        pairs = shared.merge(shared.groupby("hash").head(MAX_WINDOW_OCCURRENCES), on="hash", suffixes=("", "_earlier"))
        pairs = pairs[pairs["row_earlier"] < pairs["row"]].sort_values("row", kind="stable")
        return pairs["row"].to_numpy(), pairs["row_earlier"].to_numpy()

    def has_consecutive_duplicates(self, rows: Rows) -> bool:
        """Return True if at least 40% of `rows` equal the preceding row, and their RTs vary."""
        is_duplicate = self._compare_rows(rows[1:], rows[:-1], 0) & ~np.isnan(self.rt[rows[1:]])
        return bool(is_duplicate.sum() >= 0.4 * len(rows) and self.has_rt_variance(rows))


def _encode_values(column: pd.Series) -> NDArray[np.float32]:
    if column.dtype != "str":
        return np.asarray(column.to_numpy(np.float32, na_value=np.nan))
    codes = _encode_labels(column) if column.name == "trial_id" else pd.factorize(column)[0]
    return np.where(codes < 0, np.nan, codes).astype(np.float32)


def _encode_labels(column: pd.Series) -> Rows:
    """Return a code for each value, which all its spellings share; -1 for a missing value."""
    codes, values = pd.factorize(column)
    keys = pd.factorize(np.array([normalise_id(value) for value in values], object))[0]
    return np.asarray(np.append(keys, -1)[codes])
