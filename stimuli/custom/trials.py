"""Banks of custom images: a directory with a conditions file, or with Ganis and Kievit's file names."""

import re
from collections import Counter
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from PIL import Image

from ...core.angles import is_in_radians, is_level_index, to_signed_degrees, wrap_degrees
from ...core.columns import EXTRA_PREFIX, get_unfolded_name, to_column_name
from ...core.errors import UserError
from ...core.files import hash_file, parse_portable_path
from ...core.progress import track_progress
from ...core.task import Task
from ..banks.plan import BankPlan, compute_image_distance
from ..image_io import compute_contrast
from .conditions import Conditions
from .design import CustomImageDesign
from .sources import Source, find_directory, find_sources, list_files

GANIS_KIEVIT = re.compile(r"(?P<object>\d+)_(?P<angle>\d+)(?P<mirror>_R)?", re.IGNORECASE)


def plan_pairs(task: Task, design: CustomImageDesign, study: Path) -> BankPlan:
    """Return the plan of trials that show two objects, which are the same or mirror images."""
    directory = find_directory(design, study)
    notes = ["These are your own images: it is not known whether the bundled model trained on their objects."]
    if design.conditions:
        file = Conditions(study / parse_portable_path(design.conditions), design, task)
        trials = _add_metadata_columns(_read_pairs(file, directory), file, task, notes)
    else:
        trials = _read_file_names(directory, notes)
    folded = wrap_degrees(trials["angle"]).abs()
    if folded_count := ((folded - trials["angle"]).abs() > 1e-5).sum():
        notes.append(f"{folded_count} angles outside 0 to 180° were taken the short way round, as 300° is 60°.")
        trials[get_unfolded_name("angle")] = trials["angle"]
    return _make_plan(trials.assign(angle=folded, answer=trials["pair"]), task, design, study, notes)


def plan_matching(task: Task, design: CustomImageDesign, study: Path) -> BankPlan:
    """Return the plan of trials that show a sample, and then that image beside a distractor."""
    file, directory = _open_conditions(task, design, study)
    trials = find_sources(file, task.pictures, directory)
    contents = trials.map(lambda source: source.content)
    on_left = contents["left"] == contents["sample"]
    on_right = contents["right"] == contents["sample"]
    file.reject_invalid("sample", on_left == on_right, "must be the same image as either left or right. Fix that row.")
    trials["answer"] = trials[task.answer_column] = np.where(on_left, "left", "right")
    for column in task.factors:
        if column in file:
            trials[column] = file.read_levels(column)
    pairs = track_progress(trials[["left", "right"]].to_numpy(), "Comparing images")
    trials["picture_distance"] = [_compute_distance(left, right) for left, right in pairs]
    notes: list[str] = []
    return _make_plan(_add_metadata_columns(trials, file, task, notes), task, design, study, notes)


def plan_classification(task: Task, design: CustomImageDesign, study: Path) -> BankPlan:
    """Return the plan of trials that show one image to classify. Trial ids default to the file stems."""
    file, directory = _open_conditions(task, design, study)
    trials = find_sources(file, ("image",), directory)
    notes: list[str] = []
    trials["answer"] = trials[task.answer_column] = file.read_levels(task.answer_column)
    image_codes = pd.factorize(trials["image"])[0]
    hint = "is listed with both answers. Fix a row; or if PsychoPy flipped the image, save it flipped and name that."
    file.reject_invalid("image", trials["answer"].groupby(image_codes).transform("nunique") > 1, hint)
    for name, column in task.columns.items():
        if column.signs:
            trials[name] = _read_signed_angles(file, trials["image"], column.signs)
            trials[column.signs] = trials[name].abs()
        elif name in file and name not in trials and column.imported == "optional":
            trials[name] = file.read_levels(name) if column.levels else file.read_numbers(name)
    if "object" in file:
        trials["object"] = file.read_labels("object")
    if "upright" in file:
        trials["upright"] = find_sources(file, ("upright",), directory, apply_ori=False)["upright"]
    stems = trials["image"].map(lambda source: source.path.stem)
    use_stems = "trial_id" not in file and stems.is_unique and stems.str[:1].str.isalnum().all()
    trials = _add_metadata_columns(trials, file, task, notes)
    return _make_plan(trials.assign(trial_id=stems) if use_stems else trials, task, design, study, notes)


def _open_conditions(task: Task, design: CustomImageDesign, study: Path) -> tuple[Conditions, Path]:
    if not design.conditions:
        raise UserError(f"Your own images need a list of trials. Set conditions under [{task.name}.bank].")
    directory = find_directory(design, study)
    return Conditions(study / parse_portable_path(design.conditions), design, task), directory


def _read_signed_angles(file: Conditions, image_sources: pd.Series[Any], column: str) -> pd.Series[float]:
    """Return each image's signed rotation: PsychoPy's `ori`, unless the file's angle has another magnitude."""
    rotations = to_signed_degrees(image_sources.map(lambda source: source.ori or 0.0))
    if column in file or not rotations.any():
        angles = to_signed_degrees(_read_angles(file))
        rotations = rotations if np.allclose(rotations.abs(), angles.abs()) else angles
    hint = 'If PsychoPy rotated it, name that column, as in columns = { image_ori = "..." }'
    is_unrotated = rotations.groupby(pd.factorize(image_sources)[0]).transform("nunique") > 1
    file.reject_invalid("image", is_unrotated, f"would look the same at different angles. {hint}")
    return rotations


def _read_pairs(file: Conditions, directory: Path) -> pd.DataFrame:
    columns = ("image",) if "image" in file and "left" not in file and "right" not in file else ("left", "right")
    image_sources = find_sources(file, columns, directory)
    orientations = image_sources.map(lambda source: source.ori or 0.0)
    rotation = orientations["right"] - orientations["left"] if "left" in orientations else orientations["image"]
    trials = image_sources.assign(pair=file.read_levels("pair"))
    trials["angle"] = rotation if rotation.any() and "angle" not in file else _read_angles(file)
    disparity = wrap_degrees(trials["angle"]).abs()
    if "axis" in file:
        trials["axis"] = file.read_levels("axis")
    elif rotation.any() and disparity.equals(wrap_degrees(rotation).abs()):
        trials["axis"] = "plane"
    if "object" in file:
        trials["object"] = file.read_labels("object")
    _check_pairs(file, image_sources, trials["pair"], rotation, disparity)
    return trials


def _check_pairs(
    file: Conditions,
    image_sources: pd.DataFrame,
    pair_types: pd.Series[str],
    rotation: pd.Series[float],
    disparity: pd.Series[float],
) -> None:
    """Raise `UserError` if the images of a trial cannot show its pair type or its `disparity`."""
    columns = list(image_sources)
    image_codes = [pd.factorize(image_sources[column])[0] for column in columns]
    has_both_answers = pair_types.groupby(image_codes).transform("nunique") > 1
    file.reject_invalid(
        columns[0], has_both_answers, "is listed both as a same and as a mirror trial. Fix one of the rows."
    )
    is_unrotated = disparity.groupby(image_codes).transform("nunique") > 1
    if "left" in image_sources:
        contents = image_sources.map(lambda source: source.content)
        is_one_image = contents["left"] == contents["right"]
        hint = "is both images of a mirror trial. If PsychoPy flipped one, save the flipped image and name that."
        file.reject_invalid("left", is_one_image & (pair_types == "mirror"), hint)
        is_unrotated |= is_one_image & (rotation == 0) & (disparity > 0)
    hint = 'If PsychoPy rotated them, name that column, as in columns = { right_ori = "..." }'
    file.reject_invalid(columns[-1], is_unrotated, f"would look the same at different angles. {hint}")


def _read_angles(file: Conditions) -> pd.Series[float]:
    angles = file.read_numbers("angle")
    has_other_unit = is_in_radians(angles) or is_level_index(angles)
    file.reject_invalid("angle", angles.abs() > 360, "is not an angle in degrees. Fix that cell.")
    file.reject_invalid(
        "angle", (angles != 0) & has_other_unit, "seems to be in radians, or a level's number. Give degrees."
    )
    return angles


def _read_file_names(directory: Path, notes: list[str]) -> pd.DataFrame:
    """Return trials in depth from names such as 01_50_R.jpg: object, angle, and R for a mirror pair."""
    names = {path: GANIS_KIEVIT.fullmatch(path.stem) for path in list_files(directory)}
    trials = pd.DataFrame(
        {
            "trial_id": path.stem,
            "image": Source(hash_file(path), path=path),
            "pair": "mirror" if name["mirror"] else "same",
            "angle": float(name["angle"]),
            "axis": "depth",
            "object": name["object"],
        }
        for path, name in names.items()
        if name
    )
    if trials.empty:
        raise UserError(f"No image in {directory} is named like 01_50.jpg or 01_50_R.jpg. Set conditions to list them.")
    if (duplicate_ids := trials["trial_id"][trials["trial_id"].duplicated()]).size:
        raise UserError(f"{directory} has two images named {duplicate_ids.iloc[0]}. Keep one.")
    if skipped_names := [path.name for path, name in names.items() if not name]:
        notes.append(f"{len(skipped_names)} images were skipped for their names, such as {skipped_names[0]}.")
    return trials.assign(practice=False)


def _add_metadata_columns(trials: pd.DataFrame, file: Conditions, task: Task, notes: list[str]) -> pd.DataFrame:
    """Add `practice`, `trial_id` and the unused columns of `file` to `trials`, and return it."""
    trials["practice"] = file.read_levels("practice") if "practice" in file else False
    if "trial_id" in file:
        trials["trial_id"] = file.read_labels("trial_id")
    else:
        trials["trial_id"] = [f"t{index + 1:04d}" for index in range(len(trials))]
    file.reject_invalid("trial_id", trials["trial_id"].duplicated(), "is used twice. Give each trial its own id.")
    extras = {header: f"{EXTRA_PREFIX}{to_column_name(header)}" for header in file.list_unused_columns()}
    if len(set(extras.values())) < len(extras):
        raise UserError(f"Two columns of {file.path.name} differ only in case or punctuation. Rename one.")
    for header, stored_name in extras.items():
        trials[stored_name] = file.table[header].str.replace(r"\s+", " ", regex=True)
    if extras:
        notes.append(f"The other columns of {file.path.name} only go into the data: {', '.join(extras)}.")
    return trials


def _compute_distance(left: Source, right: Source) -> float:
    first = left.load_pixels()
    second = right.load_pixels()
    if first.shape != second.shape:
        names = f"{left.path.name} and {right.path.name}"
        raise UserError(f"{names} differ in size, which reveals the correct response. Resize one.")
    return compute_image_distance(first, second)


def _make_plan(trials: pd.DataFrame, task: Task, design: CustomImageDesign, study: Path, notes: list[str]) -> BankPlan:
    directory = find_directory(design, study)
    plan = BankPlan(notes=notes)
    if trials.loc[~trials["practice"], "answer"].nunique() < 2:
        raise UserError(f"The test trials from {directory} do not have both answers. Add trials of the other kind.")
    if not trials["practice"].any():
        trials = pd.concat([trials, trials.assign(practice=True, trial_id="practice-" + trials["trial_id"])])
        notes.append("No trial is marked as practice, so practice draws on the trials that a participant's test omits.")
    columns = [name for name in task.pictures if name in trials]
    sources = list({(source.path, source.ori): source for source in trials[columns].to_numpy().flat}.values())
    image_names = _add_images(plan, sources, directory)
    if any(source.ori for source in sources):
        notes.append("The images were rotated by their ori. Each got a margin to rotate in, which size_deg includes.")
    task_columns = {"trial_id", "practice", "answer", *task.pictures, *task.columns}
    plan.extras = [name for name in trials if name not in task_columns]
    plan.sources |= _hash_sources(sources, design, study)
    trials[columns] = trials[columns].map(lambda source: image_names[source.path, source.ori])
    for trial in trials.to_dict("records"):
        plan.add_trial(**{str(name): value for name, value in trial.items()})
    return plan


def _add_images(plan: BankPlan, sources: list[Source], directory: Path) -> dict[tuple[Path, float | None], str]:
    """Add `sources` to `plan`, and set its background. Return each image's name by its path and rotation."""
    image_names = {}
    corner_colours: Counter[tuple[int, ...]] = Counter()
    for source in track_progress(sources, "Reading images"):
        pixels = source.load_pixels()
        if not compute_contrast(Image.fromarray(pixels)):
            raise UserError(f"{source.path} is blank: all its pixels have one colour. Fix it, or remove its trials.")
        corner_colours[tuple(pixels[0, 0].tolist())] += 1
        measures = {"brightness": round(float(pixels.mean()) / 255, 6), "pixels": pixels[..., 0].size}
        rotation = {} if source.ori is None else {"ori": source.ori}
        image_names[source.path, source.ori] = plan.add_picture(
            source.load_pixels, source=source.path.relative_to(directory).as_posix(), **measures, **rotation
        )
    plan.background = corner_colours.most_common(1)[0][0]
    return image_names


def _hash_sources(sources: list[Source], design: CustomImageDesign, study: Path) -> dict[str, str]:
    """Return the SHA-256 of the conditions file and of the `sources` inside `study`, by relative path."""
    hashes = {}
    if design.conditions:
        conditions_path = parse_portable_path(design.conditions)
        hashes[conditions_path.as_posix()] = hash_file(study / conditions_path)
    for source in sources:
        if source.path.is_relative_to(study):
            hashes[source.path.relative_to(study).as_posix()] = source.content
    return hashes
