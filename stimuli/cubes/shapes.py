"""Shepard-Metzler objects: chains of cubes, written as the steps from cube to cube, such as 'UUURRFFDD'."""

from collections.abc import Iterator
from functools import cache
from itertools import groupby

import numpy as np
from numpy.typing import NDArray

from ..rendering.poses import CUBE_ROTATIONS, FLIP, Matrix, find_quadrant

STEPS = {"U": (0, 1, 0), "D": (0, -1, 0), "B": (0, 0, -1), "F": (0, 0, 1), "L": (-1, 0, 0), "R": (1, 0, 0)}
_LETTERS = {step: letter for letter, step in STEPS.items()}


@cache
def _make_translation_table(entries: tuple[float, ...]) -> dict[int, str]:
    matrix = np.reshape(entries, (3, 3))
    return str.maketrans({letter: _LETTERS[tuple(matrix @ step)] for letter, step in STEPS.items()})


def transform_chain(chain: str, matrix: Matrix) -> str:
    """Return `chain` after `matrix`, a rotation or reflection that maps the axes onto each other."""
    return chain.translate(_make_translation_table(tuple(matrix.flat)))


def mirror_chain(chain: str) -> str:
    """Return `chain` reflected horizontally."""
    return transform_chain(chain, FLIP)


def reverse_chain(chain: str) -> str:
    """Return the same object as `chain`, traversed from its other end."""
    return transform_chain(chain[::-1], -np.eye(3))


def to_canonical(chain: str) -> str:
    """Return a spelling of `chain` that is the same in all 24 orientations and from both ends."""
    tables = _list_rotation_tables()
    return min(spelling.translate(table) for spelling in (chain, reverse_chain(chain)) for table in tables)


@cache
def _list_rotation_tables() -> list[dict[int, str]]:
    return [_make_translation_table(tuple(rotation.flat)) for rotation in CUBE_ROTATIONS]


def get_pair_name(chain: str) -> str:
    """Return a spelling that `chain` shares with its mirror image."""
    return min(to_canonical(chain), to_canonical(mirror_chain(chain)))


def is_chiral(chain: str) -> bool:
    """Return True if no rotation maps `chain` onto its mirror image."""
    return to_canonical(chain) != to_canonical(mirror_chain(chain))


def get_arm_lengths(chain: str) -> list[int]:
    """Return the number of steps in each straight segment of `chain`."""
    return [len(list(run)) for _, run in groupby(chain)]


def compute_centres(chain: str) -> NDArray[np.float64]:
    """Return the centres of the cubes of `chain`, (cubes, 3), relative to their mean."""
    cells = np.cumsum([(0, 0, 0), *(STEPS[letter] for letter in chain)], axis=0, dtype=np.float64)
    return np.asarray(cells - cells.mean(axis=0))


def encode_view(chain: str, view_matrix: Matrix) -> str:
    """Return the steps of `chain` in the viewer's axes under `view_matrix`, from the end nearest the viewer.

    The code is constant within a quadrant. If both ends are equally near, the higher, then the left one, is first.
    """
    steps = transform_chain(chain, find_quadrant(view_matrix))
    right, up, near = (steps.count(plus) - steps.count(minus) for plus, minus in ("RL", "UD", "FB"))
    return reverse_chain(steps) if (near, up, -right) > (0, 0, 0) else steps


def _extend_chain(chain: str, cells: list[tuple[int, ...]], cubes: int, bends: int) -> Iterator[str]:
    """Yield every continuation of `chain` with exactly `bends` more bends, in which only consecutive cubes touch."""
    if len(cells) == cubes:
        if bends == 0:
            yield chain
        return
    # The first bend and the first step out of that plane are fixed, which excludes rotated and mirrored copies.
    letters = "UDLR" if "F" not in chain else "UDLRB"
    for letter in "UR" if "R" not in chain else letters + "F":
        x, y, z = (a + b for a, b in zip(cells[-1], STEPS[letter], strict=True))
        remaining_bends = bends - (letter != chain[-1])
        if remaining_bends >= 0 and all(abs(x - a) + abs(y - b) + abs(z - c) > 1 for a, b, c in cells[:-1]):
            yield from _extend_chain(chain + letter, [*cells, (x, y, z)], cubes, remaining_bends)


@cache
def mirror_pairs(cubes: int = 10, bends: int = 3) -> tuple[str, ...]:
    """Return the name of every chiral pair with `cubes` cubes and `bends` bends. The defaults give 147."""
    names = {get_pair_name(chain) for chain in _extend_chain("U", [(0, 0, 0), (0, 1, 0)], cubes, bends)}
    return tuple(sorted(filter(is_chiral, names)))


# The test set of Khazoum, Fernandes, Krylov, Li and Deny (2025), each mirror pair under its `pair_name`.
TEST_PAIRS = (
    "BBBBBDBBL", "BBBBBDDBL", "BBBBBDDLB", "BBBBBDLLB", "BBBBDDDBL", "BBBBDDDLB", "BBBBDDLBB", "BBBBDDLLB",
    "BBBBDLLLD", "BBBBDLLUU", "BBBDDDBLL", "BBBDDDLDD", "BBBDDDLLB", "BBBDDDLLD", "BBBDDLLDD", "BBBDDLLLB",
    "BBBDDLLLU", "BBBDLLLDD", "BBDDBBBBL", "BBDDDDDFL", "BBDDDDLBB", "BBDDDDLLB", "BBDDDFFFL", "BBDDDFFLL",
    "BBDDDLLFF", "BBDDDLLLD", "BBDLLLLLU", "BDBBBBBBL", "BDDDDLLLF",
)  # fmt: skip

# Drawn at random from the rest of the family. Choices about the model are made on these.
VALIDATION_PAIRS = (
    "BBBBBBDLB", "BBBBBDBLL", "BBBBBDLBB", "BBBBDDDLD", "BBBBDLBBB", "BBBBDLLFF",
    "BBBDDDLLU", "BBBDLLLLB", "BBDDBBBLL", "BBDDDLLLB", "BBDDDLLUU", "BDDDDDDBL",
)  # fmt: skip


def is_held_out(chain: str) -> bool:
    """Return True if `chain`, in any orientation or handedness, is a test or validation object."""
    return get_pair_name(chain) in TEST_PAIRS + VALIDATION_PAIRS
