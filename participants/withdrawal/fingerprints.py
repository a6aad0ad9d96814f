"""Fingerprints of a withdrawn participant's runs, which identify those trials under any id and in any row order.

A hash of a few binary responses can be inverted by enumeration. So each digest has fewer bits than its input holds,
and none at all for a run that holds little information, such as one without errors.
"""

import hashlib
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ..ids import normalise_id
from ..response_table import GENERAL_COLUMNS
from ..store.sidecars import ImportSidecar, Sidecar
from .records import Digest, RunFingerprint, WithdrawalRecord, hash_id
from .rt_fingerprints import (
    HASH_MULTIPLIER,
    NO_HASH,
    WINDOW_LENGTH,
    Hashes,
    has_rts,
    hash_windows,
    quantise_rts,
    truncate_hashes,
)

type Rows = NDArray[np.intp]

RECORDED_WINDOW_LENGTH = 2 * WINDOW_LENGTH  # trials; recorded windows do not overlap
WINDOW_BITS = 40  # 12 RTs hold 50 to 80 bits
MAX_WINDOW_COUNT = 24  # per run
MIN_LEGACY_MATCHES = 3  # of a format 2 record's 32-bit hashes, since one can match by chance
MAX_DIGEST_BITS = 32
DESIGN_BITS = 16
BIT_STEP = 4  # Digest lengths are multiples of this, so that they do not reveal the error count.
WITHHELD_BITS = 5  # At least 2**5 response patterns with the same error count share a run's digests.
SEQUENCE_PRIORITY_BITS = 12  # The digest of cell counts gets bits only after the sequence's has this many.


def compute_information_bits(trial_count: int, error_count: int, cell_count: int | None = None) -> float:
    """Return log2 of the number of ways to assign the errors to the trials or, if given, to `cell_count` cells."""
    error_count = min(error_count, trial_count - error_count)
    positions = trial_count if cell_count is None else min(trial_count, cell_count + error_count - 1)
    log_ways = math.lgamma(positions + 1) - math.lgamma(error_count + 1) - math.lgamma(positions - error_count + 1)
    return log_ways / math.log(2)


def hash_columns(table: pd.DataFrame, names: Sequence[str]) -> Hashes:
    """Return a hash of each row's values under `names`. It does not depend on dtype, spelling or process."""
    hashes = np.zeros(len(table), np.uint64)
    for _, column in table.reindex(columns=names).items():
        codes, values = pd.factorize(column)
        value_hashes = np.array(
            [*(_hash_bytes(_normalise_value(value).encode(), 64) for value in values), 0], np.uint64
        )
        hashes = hashes * HASH_MULTIPLIER + value_hashes[codes]
    return hashes


def create_fingerprints(table: pd.DataFrame, sidecar: Sidecar) -> Iterator[RunFingerprint]:
    """Yield a fingerprint for each run in `table`, which holds one participant's rows of one stored table."""
    imported = sidecar if isinstance(sidecar, ImportSidecar) else None
    table = table.reindex(columns=[*dict.fromkeys([*table, "rt", "session", "run", "trial_id"])])
    table = table.assign(rt=table["rt"].astype(float), correct=table["correct"].astype("str") == "True")
    for _, run in table.groupby(["session", "run"], dropna=False, sort=False):
        conditions = []
        # With RTs, a task's columns may describe the response, such as the number of rotations.
        if imported and not has_rts(run["rt"].to_numpy()):
            conditions = list(run.dropna(axis="columns").columns.difference([*GENERAL_COLUMNS, *imported.factors]))
        source_id = run["participant"].iloc[0].removeprefix(imported.prefix if imported else "")
        yield _create_fingerprint(run, sidecar.task, source_id, ("answer", *conditions))


def _create_fingerprint(run: pd.DataFrame, task: str, source_id: str, columns: tuple[str, ...]) -> RunFingerprint:
    rt = run["rt"].to_numpy(float)
    is_correct = run["correct"].to_numpy(bool)
    conditions = hash_columns(run, columns)
    sequence_bits, cell_bits = _allocate_bits(len(run), int((~is_correct).sum()), len(np.unique(conditions)))
    windows = _hash_window_pairs(hash_windows(rt, np.zeros(len(rt), np.int64)))[::RECORDED_WINDOW_LENGTH]
    windows = windows[windows != NO_HASH]
    has_unique_items = run["trial_id"].nunique() == len(run)
    return RunFingerprint(
        task=task,
        trial_count=len(run),
        source_id_hash=hash_id(source_id),
        rt_windows=tuple(sorted(windows[:: len(windows) // MAX_WINDOW_COUNT + 1].tolist())),
        sorted_rts=_hash_sorted_rts(rt) if has_rts(rt) else None,
        condition_columns=columns,
        item_hashes=tuple(truncate_hashes(hash_columns(run, ["trial_id"])).tolist()) if has_unique_items else (),
        sequence=_hash_sequence(conditions, is_correct, sequence_bits),
        cell_counts=_hash_cell_counts(conditions, is_correct, cell_bits),
    )


def _allocate_bits(trial_count: int, error_count: int, cell_count: int) -> tuple[int, int]:
    """Return the lengths of the sequence digest and of the cell-count digest."""

    def round_down(bits: float) -> int:
        return int(np.clip(bits // BIT_STEP * BIT_STEP, 0, MAX_DIGEST_BITS))

    budget = compute_information_bits(trial_count, error_count) - WITHHELD_BITS
    cell_information = compute_information_bits(trial_count, error_count, cell_count)
    cell_bits = round_down(min(cell_information - 1, (budget - SEQUENCE_PRIORITY_BITS + BIT_STEP) / 2))
    return round_down(budget - cell_bits), cell_bits


@dataclass(frozen=True)
class WithdrawalMatch:
    """How strongly a run resembles one of a withdrawn participant."""

    record: WithdrawalRecord
    bit_count: int  # Another participant's run matches with a probability of about 2**-bit_count.
    is_by_rt: bool
    has_same_source_id: bool


class WithdrawalMatcher:
    """Compares runs in `table` with the fingerprints in `records`. `rt_hashes` is from `hash_windows`."""

    def __init__(self, records: Sequence[WithdrawalRecord], table: pd.DataFrame, rt_hashes: Hashes) -> None:
        self._table = table
        self._rt_hashes = rt_hashes
        self._rt = table["rt"].to_numpy(float)
        self._is_correct = table["correct"].to_numpy(bool, na_value=False)
        self.records = records
        self._conditions: dict[tuple[str, ...], Hashes] = {}

    def find_matches(self, rows: Rows, task: str, source_id: str) -> Iterator[WithdrawalMatch]:
        """Yield a match for each fingerprint that `rows` agree with, in full or in their first trials."""
        windows = set(_hash_window_pairs(self._rt_hashes[rows]).tolist())
        legacy_windows = set(truncate_hashes(self._rt_hashes[rows]).tolist())
        is_timed = has_rts(self._rt[rows])
        source_id_hash = hash_id(source_id)
        for record in self.records:
            if len(legacy_windows.intersection(record.stretches)) >= MIN_LEGACY_MATCHES:
                yield WithdrawalMatch(record, WINDOW_BITS, is_by_rt=True, has_same_source_id=False)
            for fingerprint in record.fingerprints:
                is_by_rt = is_timed and fingerprint.sorted_rts is not None
                bit_counts = [] if windows.isdisjoint(fingerprint.rt_windows) else [WINDOW_BITS]
                if len(rows) >= fingerprint.trial_count and (is_by_rt or task == fingerprint.task):
                    match_digests = self._match_rts if is_by_rt else self._match_responses
                    bit_counts += [digest.bit_count for digest in match_digests(rows, fingerprint)]
                if bit_counts:
                    has_same_source_id = source_id_hash == fingerprint.source_id_hash
                    yield WithdrawalMatch(record, max(bit_counts), is_by_rt, has_same_source_id)

    def _match_rts(self, rows: Rows, fingerprint: RunFingerprint) -> Iterator[Digest]:
        digest = _hash_sorted_rts(self._rt[rows[: fingerprint.trial_count]])
        if digest == fingerprint.sorted_rts:
            yield digest

    def _match_responses(self, rows: Rows, fingerprint: RunFingerprint) -> Iterator[Digest]:
        columns = fingerprint.condition_columns
        if columns not in self._conditions:
            self._conditions[columns] = hash_columns(self._table, columns)
        conditions = self._conditions[columns]
        first_rows = rows[: fingerprint.trial_count]
        for ordered in (first_rows, self._select_items(rows, fingerprint.item_hashes)):
            digest = _hash_sequence(conditions[ordered], self._is_correct[ordered], fingerprint.sequence.bit_count)
            if digest == fingerprint.sequence:
                yield digest
        bit_count = fingerprint.cell_counts.bit_count
        digest = _hash_cell_counts(conditions[first_rows], self._is_correct[first_rows], bit_count)
        # An empty digest matches every participant, so it counts only if the sequence's digest is empty too.
        if digest == fingerprint.cell_counts and (bit_count or not fingerprint.sequence.bit_count):
            yield digest

    @cached_property
    def _item_hashes(self) -> Hashes:
        return truncate_hashes(hash_columns(self._table, ["trial_id"]))

    def _select_items(self, rows: Rows, item_hashes: Sequence[int]) -> Rows:
        """Return those of `rows` that show the items, in the order of `item_hashes`."""
        row_by_item = dict(zip(self._item_hashes[rows].tolist(), rows.tolist(), strict=True)) if item_hashes else {}
        return np.array([row_by_item[item] for item in item_hashes if item in row_by_item], np.intp)


def _normalise_value(value: object) -> str:
    try:
        return f"{float(str(value)):.2f}"
    except ValueError:
        return normalise_id(str(value))


def _hash_bytes(content: bytes, bit_count: int) -> int:
    return int.from_bytes(hashlib.sha256(content).digest()[:8]) >> (64 - bit_count)


def _hash_window_pairs(rt_hashes: Hashes) -> Hashes:
    """Combine each hash of `WINDOW_LENGTH` RTs with the hash of the next window; `NO_HASH` where either is."""
    first = rt_hashes[:-WINDOW_LENGTH]
    second = rt_hashes[WINDOW_LENGTH:]
    combined = ((first ^ truncate_hashes(first)) * HASH_MULTIPLIER + second) * HASH_MULTIPLIER
    return np.where((first != NO_HASH) & (second != NO_HASH), combined >> np.uint64(64 - WINDOW_BITS), NO_HASH)


def _hash_sorted_rts(rt: NDArray[np.float64]) -> Digest:
    steps = np.sort(quantise_rts(rt))
    bit_count = min(2 * len(np.unique(steps)) + 4, MAX_DIGEST_BITS)
    return Digest(bit_count, _hash_bytes(steps.tobytes(), bit_count))


def _hash_sequence(conditions: Hashes, is_correct: NDArray[np.bool_], bit_count: int) -> Digest:
    design = conditions.tobytes()
    return Digest(bit_count, _hash_bytes(design + is_correct.tobytes(), bit_count), _hash_bytes(design, DESIGN_BITS))


def _hash_cell_counts(conditions: Hashes, is_correct: NDArray[np.bool_], bit_count: int) -> Digest:
    order = np.lexsort((is_correct, conditions))
    return _hash_sequence(conditions[order], is_correct[order], bit_count)
