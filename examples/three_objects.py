"""Which of three objects is the target, rotated? A complete cubeturn task in one file."""

import math
from functools import partial

import cubeturn

POSITIONS = {"left": -1, "middle": 0, "right": 1}


class Objects(cubeturn.Design):
    """Trials of a target and three choices."""

    angles: tuple[float, ...] = (0, 60, 120, 180)


class Settings(cubeturn.Procedure):
    """Which of three objects is the target, rotated?"""

    instructions: cubeturn.Pages = (
        "One of the three objects below is the object above them, perhaps turned.\n\n"
        "Press {left}, {middle} or {right} for the left, the middle or the right one.",
    )
    reminder: str = "{left}: left     {middle}: middle     {right}: right"
    left_key: cubeturn.Key = "f"
    middle_key: cubeturn.Key = "g"
    right_key: cubeturn.Key = "h"
    size_deg: float = 7
    bank: Objects = Objects()


def sample_views(chains, angle, rng):
    """Return the target, the target rotated by `angle`, and two other objects, none with a hidden arm."""
    while True:
        target, *others = (cubeturn.View(chain, rng.uniform(0, 360)) for chain in rng.choice(chains, 3, replace=False))
        views = [target, target.turned("depth", angle * rng.choice([-1, 1])), *others]
        if all(view.is_decidable() for view in views):
            return views


def plan(design, rng):
    """Return a pool that crosses every angle with every answer equally often. Practice uses separate objects."""
    bank = cubeturn.BankPlan()
    chains = rng.permutation(cubeturn.mirror_pairs()).tolist()
    cells = [(angle, answer) for angle in design.angles for answer in POSITIONS]
    for practice, pool, objects in [(False, design.pool, chains[12:]), (True, design.practice_pool, chains[:12])]:
        for angle, answer in cells * math.ceil(pool / len(cells)):
            target, match, *others = sample_views(objects, angle, rng)
            views = {"sample": target} | {side: match if side == answer else others.pop() for side in POSITIONS}
            images = {name: bank.add_picture(partial(view.drawing, design.size)) for name, view in views.items()}
            bank.add_trial(practice, answer, angle=angle, **images)
    return bank


def present(stage, trial):
    """Show the fixation cross, then the target above the three choices until the response."""
    scene = stage.load(trial["sample"], y=0.5)
    for side, x in POSITIONS.items():
        scene += stage.load(trial[side], x=x, y=-0.5)
    stage.fixate(trial)
    return stage.await_answer(scene), {}


TASK = cubeturn.Task(
    name="three-objects",
    title="One of three objects",
    answers=tuple(POSITIONS),
    settings=Settings,
    pictures=("sample", *POSITIONS),
    plan=plan,
    present=present,
    columns={"angle": cubeturn.Column("float64", "Angular disparity", "deg", imported="needed", disparity=True)},
    factors=("angle",),
    grid=(3, 2),
    question="chose which of three objects was a target, rotated in depth",
    procedure="A fixation cross ({fixation:g} s) was followed by the target above the three choices.",
)
