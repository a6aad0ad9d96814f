"""One participant's trials: a balanced sample from a bank's pool, in a constrained random order."""

from bisect import bisect
from collections import Counter
from itertools import accumulate

import numpy as np
import pandas as pd

from ...core.errors import UserError
from ...core.task import Task


def draw_trials(pool: pd.DataFrame, task: Task, count: int, rng: np.random.Generator, max_run: int) -> pd.DataFrame:
    """Return `count` rows of `pool`, with at most `max_run` consecutive trials of one correct response.

    The factors of `task` are crossed as evenly as `count` allows, objects are spread evenly, and no row is repeated
    before every row has been drawn.
    """
    if count == 0:
        return pool.iloc[:0]
    if pool.empty:
        raise UserError(
            f"The {task.name} bank has no trials to draw {count} from. "
            f"Raise pool or practice_pool under [{task.name}.bank], then build again."
        )
    factors = [name for name in task.crossed_factors if name in pool]
    levels = np.column_stack([pd.factorize(pool[name], use_na_sentinel=False)[0] for name in factors])
    cells, cell_indices = np.unique(levels, axis=0, return_inverse=True)
    object_indices = pd.factorize(pool[next(name for name in (*task.spread, "answer") if name in pool)])[0]
    full_pass_count, remainder = divmod(count, len(pool))
    use_counts = np.zeros(object_indices.max() + 2, int)  # The last index counts the rows without an object.
    rows = list(range(len(pool))) * full_pass_count
    unused = [rng.permutation(np.flatnonzero(cell_indices == cell)).tolist() for cell in range(len(cells))]
    for cell in _choose_cells(cells, np.bincount(cell_indices), remainder, rng):
        rows.append(unused[cell].pop(use_counts[object_indices[unused[cell]]].argmin()))
        use_counts[object_indices[rows[-1]]] += 1
    return shuffle_trials(pool.iloc[rows], rng, max_run)


def shuffle_trials(trials: pd.DataFrame, rng: np.random.Generator, max_run: int) -> pd.DataFrame:
    """Return `trials` in random order, with at most `max_run` consecutive trials of one correct response."""
    shuffled = trials.iloc[rng.permutation(len(trials))]
    return shuffled.iloc[_order_trials(shuffled["answer"].tolist(), max_run, rng)].reset_index(drop=True)


def _choose_cells(cells: np.ndarray, sizes: np.ndarray, count: int, rng: np.random.Generator) -> list[int]:
    """Return `count` indices into `cells`. Each has the rarest response so far, then the rarest cell and levels."""
    cell_counts = np.zeros(len(cells), int)
    level_counts = np.zeros_like(cells)  # (cell, factor): the trial count at that cell's level of that factor.
    chosen = []
    for random_value in rng.random((count, len(cells))):
        is_exhausted = cell_counts == sizes
        answer_counts = level_counts[:, 0]
        other_level_counts = level_counts.T[1:]
        priorities = [is_exhausted, answer_counts, cell_counts, *other_level_counts, random_value]
        cell = int(np.lexsort(priorities[::-1])[0])  # The last key is the primary one.
        cell_counts[cell] += 1
        level_counts += cells == cells[cell]
        chosen.append(cell)
    return chosen


def _order_trials(answers: list[str], max_run: int, rng: np.random.Generator) -> list[int]:
    """Return the indices of `answers` in a random order in which no run of one answer exceeds `max_run`."""
    pending_indices = {
        answer: [index for index, other in enumerate(answers) if other == answer] for answer in sorted(set(answers))
    }
    order: list[int] = []
    previous_answer = ""
    run_length = 0
    for random_value in rng.random(len(answers)):
        counts = {answer: len(rows) for answer, rows in pending_indices.items()}
        run_lengths = {answer: run_length + 1 if answer == previous_answer else 1 for answer in counts}
        weights = {
            answer: trial_count
            for answer, trial_count in counts.items()
            if trial_count and _can_follow(answer, run_lengths[answer], counts, max_run)
        }
        if not weights:
            composition = " and ".join(
                f"{trial_count} {answer}" for answer, trial_count in Counter(answers).most_common()
            )
            raise UserError(
                f"{composition} trials cannot be ordered with at most {max_run} of one answer in a row. "
                "Allow longer runs, or balance the answers in the conditions file."
            )
        cumulative_weights = list(accumulate(weights.values()))
        answer = list(weights)[bisect(cumulative_weights, random_value * cumulative_weights[-1])]
        previous_answer = answer
        run_length = run_lengths[answer]
        order.append(pending_indices[answer].pop())
    return order


def _can_follow(answer: str, run_length: int, counts: dict[str, int], max_run: int) -> bool:
    """Return True if `answer` may extend its run to `run_length`, with `counts` still orderable under `max_run`."""
    remaining = counts | {answer: counts[answer] - 1}
    capacity = {name: max_run * (sum(remaining.values()) - trial_count + 1) for name, trial_count in remaining.items()}
    capacity[answer] -= run_length
    return run_length <= max_run and all(remaining[name] <= capacity[name] for name in remaining)
