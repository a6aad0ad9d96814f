"""Compile the tower task with PsychoPy Builder at its best: in rush mode, with images loaded in a static period.

    python timing_builder.py CONDITIONS.csv SCRIPT.py FIXATION SAMPLE DELAY INTERVAL SIZE

Durations are in seconds, and SIZE is in screen heights. This runs in a standard PsychoPy installation, on Python 3.11.
"""

import sys
from pathlib import Path

from psychopy import experiment
from psychopy.experiment.components.image import ImageComponent
from psychopy.experiment.components.keyboard import KeyboardComponent
from psychopy.experiment.components.polygon import PolygonComponent
from psychopy.experiment.components.static import StaticComponent
from psychopy.experiment.components.text import TextComponent
from psychopy.experiment.loops import TrialHandler

SETTINGS = {"expName": "builder", "Show info dlg": False, "color": "white", "Data filename": "'builder'", "rush": True}
PATCH_PARAMETERS = {"shape": "rectangle", "units": "norm", "pos": (-1, 1), "size": (0.15, 0.25), "lineColor": "None"}
UNTIL_END = ""  # Builder's duration for a component that lasts until the end of its routine


def add_component(routine, component_class, name, start, duration=UNTIL_END, **parameters):
    component = component_class(routine.exp, routine.name, name=name)
    timing = {"startType": "time (s)", "startVal": start, "stopType": "duration (s)", "stopVal": duration}
    for parameter, value in (timing | parameters).items():
        component.params[parameter].val = value
    routine.addComponent(component)
    return component


def add_patch(routine, name, colour, start, duration=UNTIL_END):
    """Add a photodiode patch in the top left corner."""
    add_component(routine, PolygonComponent, name, start, duration, fillColor=colour, **PATCH_PARAMETERS)


def add_image(routine, static_period, column, start, duration=UNTIL_END, **parameters):
    """Add the image in `column` of the conditions file, which is loaded during `static_period`."""
    name = f"{column}_stimulus"
    component = add_component(routine, ImageComponent, name, start, duration, image=f"${column}", **parameters)
    component.params["image"].updates = "set during: rest.loading"
    static_period.addComponentUpdate(routine.name, name, "image")


def build_experiment(conditions_path, fixation, sample, delay, interval, size):
    builder_experiment = experiment.Experiment()
    for name, value in SETTINGS.items():
        builder_experiment.settings.params[name].val = value
    rest, trial, end = routines = [builder_experiment.addRoutine(name) for name in ("rest", "trial", "end")]
    for index, routine in enumerate(routines):
        builder_experiment.flow.addRoutine(routine, index)

    static_period = add_component(rest, StaticComponent, "loading", 0, interval)
    add_patch(rest, "rest_patch", "black", 0, interval)
    add_component(rest, TextComponent, "blank", 0, interval, text="")

    choice_onset = round(fixation + sample + delay, 6)
    add_patch(trial, "dark", "black", 0)
    add_component(trial, PolygonComponent, "cross", 0, fixation, shape="cross", size=(0.025, 0.025), fillColor="black")
    add_image(trial, static_period, "sample", fixation, sample, size=(size, size))
    add_patch(trial, "sample_patch", "white", fixation, sample)
    add_image(trial, static_period, "left", choice_onset, size=(size, size), pos=(-0.54 * size, 0))
    add_image(trial, static_period, "right", choice_onset, size=(size, size), pos=(0.54 * size, 0))
    add_patch(trial, "choice_patch", "white", choice_onset)
    add_component(trial, KeyboardComponent, "answer", choice_onset, allowedKeys="'q','p'")

    add_patch(end, "end_patch", "black", 0, 1)
    loop = TrialHandler(builder_experiment, "trials", loopType="sequential", nReps=1, conditionsFile=conditions_path)
    builder_experiment.flow.addLoop(loop, 0, 2)
    return builder_experiment


def main(conditions_path, script_path, *numbers):
    builder_experiment = build_experiment(conditions_path, *map(float, numbers))
    Path(script_path).write_text(builder_experiment.writeScript(script_path), encoding="utf-8")


if __name__ == "__main__":
    main(*sys.argv[1:])
