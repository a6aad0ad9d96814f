"""Assignment of a new participant to a group, and to a key mapping, a first form and orders.

Both are computed from the registered participants and keep no other state. They therefore remain valid after a
withdrawal, a correction or a merge.
"""

import random
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import combinations, product
from math import lcm, prod
from typing import Any

from ...core.files import hash_record
from ..ids import normalise_id
from ..registry import Participant
from .schedule import Schedule

# One level of each factor: keys swapped, first form, task order, and then the variant order of each task.
type Cell = tuple[Any, ...]

BLOCK_MULTIPLES = (2, 3, 4)  # The possible numbers of participants of each group in one block.
MAX_CANDIDATE_CELLS = 256
FIRST_ORDER_INDEX = 2  # The levels of a `Cell` from this index on are orders.


def assign_group(participant: Participant, peers: Sequence[Participant], schedule: Schedule, seed: int) -> Participant:
    """Return `participant` with a group from permuted blocks of random size within their stratum.

    Drawing from the unfilled positions of the current block is equivalent to permuting that block in advance. The
    draws depend only on stored values: `seed`, the ids, and the registration times of `peers`. The times differ
    between computers that use the same ids.
    """
    design = schedule.design
    stratum = _get_stratum(participant, design.stratify)
    members = [peer for peer in peers if peer.group in design.groups and _get_stratum(peer, design.stratify) == stratum]
    group_sizes = [sum(member.group == group for member in members) for group in design.groups]
    members.sort(key=lambda member: (member.registered, member.id))
    # A robot's registration time is omitted, so that a robot study is the same each time it is run.
    registration_times = [member.registered for member in members if member.observer == "human"]
    first_id = members[0].id if members else participant.id
    quota = _find_block_end(group_sizes, _make_rng(seed, first_id, "blocks", *registration_times[:1]))
    vacancies = [quota - size for size in group_sizes]
    [group] = _make_rng(seed, participant.id, "group", *registration_times[-1:]).choices(design.groups, vacancies)
    return replace(
        participant,
        group=group,
        assigned="random",
        strata=list(design.stratify),
        block_sizes=[multiple * len(design.groups) for multiple in BLOCK_MULTIPLES],
    )


def assign_conditions(
    participant: Participant, peers: Sequence[Participant], schedule: Schedule, vary_order: bool, seed: int
) -> Participant:
    """Return `participant` with a key mapping, a first form, and task and variant orders, balanced within their group.

    Each factor gets one of its least used levels. Of such cells the least used is chosen, and `seed` and the
    participant's id break ties.
    """
    variants = schedule.variants
    form_counts = [len(schedule.list_form_sessions(task)) or 1 for task in schedule.tasks]
    factors: list[Sequence[Any]] = [
        (False, True),
        range(lcm(*form_counts)),
        build_williams_square(schedule.tasks) if vary_order else [schedule.tasks],
        *map(build_williams_square, variants.values()),
    ]
    used_cells = [_get_cell(peer, schedule.tasks, list(variants)) for peer in peers if peer.group == participant.group]
    rarest_levels = [
        _select_rarest(levels, Counter(cell[index] for cell in used_cells)) for index, levels in enumerate(factors)
    ]
    candidates = _sample_cells(rarest_levels, _make_rng(seed, participant.id, "conditions"))
    keys_swapped, first_form, task_order, *variant_orders = _choose_cell(candidates, used_cells)
    return replace(
        participant,
        keys_swapped=keys_swapped,
        first_form=first_form,
        task_order=list(task_order),
        variant_orders={task: list(order) for task, order in zip(variants, variant_orders, strict=True)},
    )


def build_williams_square(names: Sequence[str]) -> list[tuple[str, ...]]:
    """Return orders of `names` in which each has each position, and follows each other name, equally often."""
    size = len(names)
    offsets = [(step + 1) // 2 if step % 2 else -(step // 2) for step in range(size)]  # 0, 1, -1, 2, -2, …
    rows = [tuple(names[(start + offset) % size] for offset in offsets) for start in range(size)]
    return rows + [row[::-1] for row in rows] if size % 2 else rows


def _make_rng(seed: int, *keys: str) -> random.Random:
    return random.Random(hash_record([seed, *keys]))


def _get_stratum(participant: Participant, demographic_names: Sequence[str]) -> list[str]:
    return [normalise_id(participant.demographics.get(name, "")) for name in demographic_names]


def _find_block_end(group_sizes: Sequence[int], rng: random.Random) -> int:
    """Return the size of each group at the end of the first block that `group_sizes` neither fill nor exceed."""
    quota = 0
    while quota < max(group_sizes) or quota == min(group_sizes):
        quota += rng.choice(BLOCK_MULTIPLES)
    return quota


def _get_cell(participant: Participant, tasks: Sequence[str], tasks_with_variants: Sequence[str]) -> Cell:
    variant_orders = [tuple(participant.variant_orders.get(task, ())) for task in tasks_with_variants]
    return participant.keys_swapped, participant.first_form, tuple(participant.order_tasks(tasks)), *variant_orders


def _select_rarest[Level](levels: Sequence[Level], counts: Counter[Level]) -> list[Level]:
    min_count = min(counts[level] for level in levels)
    return [level for level in levels if counts[level] == min_count]


def _sample_cells(factors: Sequence[Sequence[Any]], rng: random.Random) -> list[Cell]:
    """Return the combinations of the levels of `factors` in random order, or a sample if there are too many."""
    if prod(map(len, factors)) > MAX_CANDIDATE_CELLS:
        return [tuple(map(rng.choice, factors)) for _ in range(MAX_CANDIDATE_CELLS)]
    cells = list(product(*factors))
    rng.shuffle(cells)
    return cells


def _choose_cell(candidates: Sequence[Cell], used_cells: Sequence[Cell]) -> Cell:
    """Return the first of `candidates` that is rarest in `used_cells`: as a cell, then by position, then by pair."""
    cell_counts = Counter(used_cells)
    position_counts = Counter(position for cell in used_cells for position in _list_positions(cell))
    pair_counts = Counter(pair for cell in used_cells for pair in combinations(enumerate(cell), 2))

    def count_uses(cell: Cell) -> tuple[int, int, int]:
        position_uses = sum(position_counts[position] for position in _list_positions(cell))
        pair_uses = sum(pair_counts[pair] for pair in combinations(enumerate(cell), 2))
        return cell_counts[cell], position_uses, pair_uses

    return min(candidates, key=count_uses)


def _list_positions(cell: Cell) -> Iterator[tuple[int, int, str]]:
    """Yield (factor index, position, name) for each task and variant in the orders of `cell`."""
    for factor_index, order in enumerate(cell[FIRST_ORDER_INDEX:]):
        for position, name in enumerate(order):
            yield factor_index, position, name
