"""Runs with equal content under any id: reordered copies, and copies of tables without RTs.

Two participants can respond alike, so a match counts only if chance is an unlikely explanation, or if the other
participants of the two tables suggest that one table is a copy of the other.
"""

import math
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd
from pandas.util import hash_array

from ...withdrawal.fingerprints import compute_information_bits, hash_columns
from ...withdrawal.rt_fingerprints import HASH_MULTIPLIER, Hashes, has_rts, quantise_rts
from .sequence_matching import Mask, Rows, TrialMatcher, TrialSequence

MARGIN_BITS = 5  # A match counts if chance would give one in at most 1 of 2**5 imports.
STRONG_BITS = 16  # From here on, `add` does not override a match.
MAX_MATCHES_PER_RUN = 3  # under other ids, which bounds the cost where thousands respond alike


@dataclass(frozen=True)
class ContentMatch:
    """The first trials of `new` equal the first trials of `old`, and these are all the trials of one of the two."""

    new: TrialSequence
    old: TrialSequence  # with only the rows of the matching run
    bit_count: float  # Two independent runs match with a probability of about 2**-bit_count.
    is_by_rt: bool
    is_in_other_run: bool


def find_content_matches(
    matcher: TrialMatcher, is_kept: Mask, is_repeated: Mask
) -> Iterator[tuple[ContentMatch, bool]]:
    """Yield each match among the rows in `is_kept` that suggests a copy, and whether `add` overrides it."""
    by_origins: dict[tuple[int, int], dict[object, ContentMatch]] = defaultdict(dict)
    for match in sorted(_match_all_runs(matcher, is_kept, is_repeated), key=lambda match: match.bit_count):
        by_origins[match.new.origin, match.old.origin][match.new, match.old.rows[0]] = match
    incoming_count = len(np.unique(matcher.sequence_index[is_kept & matcher.is_incoming]))
    for (_, old_origin), matches_by_run in by_origins.items():
        matches = list(matches_by_run.values())
        shares_rows = bool(is_repeated[matcher.get_rows(old_origin)].any())
        table_matches = _select_table_matches(matcher, matches, shares_rows)
        is_weak = sum(match.bit_count for match in table_matches) < MARGIN_BITS
        yield from ((match, is_weak) for match in table_matches)
        for match in matches:
            candidate_count = 1 if match.new.key == match.old.key else len(matcher.sequences) - 1
            if match.bit_count >= math.log2(incoming_count * candidate_count) + MARGIN_BITS:
                yield match, match.bit_count < STRONG_BITS and match.new.key != match.old.key


def _select_table_matches(matcher: TrialMatcher, matches: list[ContentMatch], shares_rows: bool) -> list[ContentMatch]:
    """Return those `matches` between two sources which suggest that one is a copy of the other."""
    news = matcher.sequences_by_origin[matches[0].new.origin]
    olds = matcher.sequences_by_origin[matches[0].old.origin]
    new_keys = {sequence.key for sequence in news}
    if shares_rows:  # The file repeats other participants, so one whose id it lacks may have been renamed.
        return [match for match in matches if match.old.key not in new_keys]
    shared_ids = {sequence.source_key for sequence in news} & {sequence.source_key for sequence in olds}
    same_id = [match for match in matches if match.new.source_key == match.old.source_key]
    if len(same_id) > len(shared_ids) / 2:
        is_informative = sum(match.bit_count for match in same_id) >= MARGIN_BITS + len(shared_ids) - len(same_id)
        return [match for match in same_id if is_informative or not match.is_in_other_run]
    bits_by_new = {match.new: match.bit_count for match in matches}
    smaller, larger = sorted([len(news), len(olds)])
    matched_olds = {matcher.get_sequence(match.old.rows[0]) for match in matches}
    is_covered = 1 < smaller <= min(len(bits_by_new), len(matched_olds))
    return matches if is_covered and sum(bits_by_new.values()) >= smaller * math.log2(larger) + MARGIN_BITS else []


def _match_all_runs(matcher: TrialMatcher, is_kept: Mask, is_repeated: Mask) -> Iterator[ContentMatch]:
    """Yield every match among the rows in `is_kept`, however likely it is by chance."""
    table = matcher.table
    is_timed = np.array([has_rts(matcher.rt[sequence.rows]) for sequence in matcher.sequences])[matcher.sequence_index]
    is_error = ~table["correct"].to_numpy(bool, na_value=False)
    cells = pd.util.hash_pandas_object(table[["task", *matcher.conditions]], index=False).to_numpy()
    responses = hash_array(cells + is_error.astype(np.uint64))
    # By key: each row's hash, and the rows to compare. Only the key "sequence" depends on the order of rows.
    keys = {"rt": (responses + quantise_rts(matcher.rt), is_kept & is_timed)}
    if not is_timed.all():
        has_item = table.reindex(columns=["trial_id"])["trial_id"].notna().to_numpy()
        keys |= {"sequence": (responses, is_kept), "cells": (responses, is_kept)}
        keys["items"] = (responses + hash_columns(table, ["trial_id"]), is_kept & has_item)
    runs = matcher.sequence_index * (matcher.run.max() + 1) + matcher.run
    for groups in [matcher.sequence_index, runs] if len(pd.unique(runs)) > len(matcher.sequences) else [runs]:
        for key, (values, is_compared) in keys.items():
            hashes, is_last = _hash_prefixes(values, groups, is_ordered=key == "sequence")
            for new_row, old_row in _find_row_pairs(matcher, hashes, is_last, is_compared, is_repeated):
                if key != "rt" and is_timed[new_row] and is_timed[old_row]:
                    continue
                old_rows = matcher.get_sequence(old_row).rows
                old = matcher.select(old_rows[groups[old_rows] == groups[old_row]])
                rows = old.rows[old.rows <= old_row]
                cell_count = len(np.unique(cells[rows])) if key == "cells" else None
                response_bits = compute_information_bits(len(rows), int(is_error[rows].sum()), cell_count)
                bits = 2 * len(np.unique(matcher.rt[rows])) if key == "rt" else response_bits
                is_in_other_run = matcher.has_other_run(new_row, old_row)
                yield ContentMatch(matcher.get_sequence(new_row), old, bits, key == "rt", is_in_other_run)


def _hash_prefixes(values: Hashes, groups: Rows, is_ordered: bool) -> tuple[Hashes, Mask]:
    """Return for each row a hash of its group's `values` up to that row, and whether it is the group's last row."""
    order = np.argsort(groups, kind="stable")
    is_first = np.diff(groups[order], prepend=-1) != 0
    starts = np.flatnonzero(is_first)[np.cumsum(is_first) - 1]
    positions = (np.arange(len(order)) - starts).astype(np.uint64)
    terms = hash_array(values[order] + positions * HASH_MULTIPLIER if is_ordered else values[order])
    totals = np.cumsum(terms)
    inverse = np.argsort(order, kind="stable")
    return (totals - totals[starts] + terms[starts])[inverse], np.roll(is_first, -1)[inverse]


def _find_row_pairs(
    matcher: TrialMatcher, hashes: Hashes, is_last: Mask, is_compared: Mask, is_repeated: Mask
) -> list[list[int]]:
    """Return pairs of an incoming row and a row of an earlier source with equal `hashes`, one of which `is_last`."""
    rows = np.flatnonzero(is_compared & pd.Index(hashes).isin(hashes[is_last & is_compared]))
    rows = rows[np.argsort(is_repeated[rows], kind="stable")]
    source_keys = [matcher.get_sequence(row).source_key[0] for row in rows]
    candidates = pd.DataFrame({"hash": hashes[rows], "row": rows, "id": pd.Series(source_keys, dtype="str")})
    ends = candidates[is_last[rows]]
    under_any_id = ends.merge(candidates.groupby("hash").head(MAX_MATCHES_PER_RUN), on="hash")
    pairs = pd.concat([under_any_id, ends.merge(candidates, on=["hash", "id"])])[["row_x", "row_y"]].to_numpy()
    pairs = np.where(matcher.origin[pairs[:, :1]] > matcher.origin[pairs[:, 1:]], pairs, pairs[:, ::-1])
    is_across_sources = matcher.origin[pairs[:, 0]] != matcher.origin[pairs[:, 1]]
    return list(np.unique(pairs[is_across_sources & matcher.is_incoming[pairs[:, 0]]], axis=0).tolist())
