"""Reading a built bank: its manifest, its trial list and its images."""

import io
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import pandas as pd
from PIL import Image

from ...core.errors import UserError
from ...core.files import hash_file
from ...core.messages import format_command, format_option
from ...core.procedure import Design, Procedure
from ...core.settings import list_differences
from ...core.task import StimulusFamily, Task
from ..image_io import load_opaque_image
from .manifest import Manifest, read_manifest

EXAMPLES = "examples"


@dataclass(frozen=True)
class Bank:
    """One task's images, and the pool of trials that use them."""

    task: Task
    directory: Path
    manifest: Manifest
    trials: pd.DataFrame

    @classmethod
    def open(cls, study: Path, task: Task, name: str = "") -> Self:
        """Return the stored bank `name` in `study`, regardless of the settings. `name` defaults to the task's."""
        name = name or task.name
        manifest = read_manifest(study, name)
        trial_list = study / "trials" / f"{name}.csv"
        if not trial_list.exists() or hash_file(trial_list) != manifest.trials_sha256:
            raise UserError(f"{trial_list} is missing or altered. To restore it, run: {format_command('build', study)}")
        return cls(
            task, study / "banks" / name, manifest, read_trial_list(trial_list.read_bytes(), task, manifest.extras)
        )

    @classmethod
    def open_current(cls, study: Path, task: Task, design: Design, seed: int, name: str = "") -> Self:
        """Return the stored bank. Raise `UserError` if `design`, `seed` or a source file has changed."""
        bank = cls.open(study, task, name)
        defaults = type(design).model_construct().model_dump(mode="json")
        expected = design.model_dump(mode="json")
        built = defaults | bank.manifest.design  # A setting that is newer than the bank had its default.
        changes = list_differences({"seed": bank.manifest.seed, **built}, built | {"seed": seed, **expected})
        for file, digest in bank.manifest.sources.items():
            if (study / file).is_file() and hash_file(study / file) != digest:
                changes.append(file)
        if changes:
            raise UserError(
                f"The {bank.name} bank was built before the study changed ({', '.join(changes)}). "
                f"Undo that, or run: {format_command('build', study)}"
            )
        return bank

    @property
    def name(self) -> str:
        return self.directory.name

    @property
    def study_directory(self) -> Path:
        return self.directory.parent.parent

    @property
    def family(self) -> StimulusFamily:
        return self.task.get_family(self.manifest.design)

    @property
    def hash(self) -> str:
        """The hash of the bank's pixels and trials."""
        return self.manifest.hash

    @property
    def background(self) -> tuple[int, int, int]:
        """The images' background colour, in RGB from 0 to 255."""
        return self.manifest.background

    @property
    def test_trials(self) -> pd.DataFrame:
        return self.trials[~self.trials["practice"]]

    @property
    def factors(self) -> list[str]:
        """The crossed factors, beginning with the one that determines the correct response."""
        return [name for name in self.task.crossed_factors if name in self.trials]

    @property
    def image_columns(self) -> list[str]:
        return [name for name in self.task.pictures if name in self.trials]

    def list_images(self, trials: pd.DataFrame) -> list[str]:
        """Return the distinct names of the images that `trials` display first."""
        return list(dict.fromkeys(trials[self.image_columns].stack().dropna()))

    def get_trial_images(self, trial_id: str | None) -> dict[str, str]:
        """Return the image names of the trial `trial_id`, by column."""
        rows = self.trials.loc[self.trials["trial_id"] == trial_id, self.image_columns]
        if rows.empty:
            example = format_option("trial", self.trials["trial_id"].iloc[0])
            raise UserError(f"Name a trial of the {self.name} bank, as in {example}.")
        return dict(rows.iloc[0].dropna())

    def get_image_path(self, image_name: str) -> Path:
        return self.directory / image_name

    def load_image(self, name: str) -> Image.Image:
        """Return the image that has `name` in the trial list."""
        return load_opaque_image(self.get_image_path(name))

    def render_examples(self) -> dict[str, Path]:
        """Return the paths of the instructions' examples in display order, by caption name."""
        return {path.stem.partition("-")[2]: path for path in sorted((self.directory / EXAMPLES).glob("[0-9]-*.png"))}

    def list_required_images(self, trials: pd.DataFrame) -> set[str]:
        """Return the name of every image that `trials` can display, including the frames of their turntables."""
        names = set(self.list_images(trials))
        for turntable in set(trials.get("turntable", ())):
            names.update(self.manifest.turntables[turntable])
        return names

    def get_mesh_factory(self, image_name: str) -> tuple[str, Callable[[], Any]] | None:
        """Return the name of the object in `image_name` and a function that makes its mesh, or None if it has none."""
        mesh = None if self.manifest.has_custom_images else self.family.mesh
        return mesh(self, image_name) if mesh else None

    def list_rotation_frames(self, name: str, start: int) -> list[str]:
        """Return the image names of a full rotation in depth by increasing azimuth, beginning at frame `start`."""
        frames = self.manifest.turntables[name]
        return frames[start:] + frames[:start]

    def find_altered_images(self, image_names: Iterable[str] | None = None) -> list[str]:
        """Return those of `image_names` (by default, all) that are missing or fail their checksum."""
        entries = self.manifest.pictures
        return [
            name
            for name in (entries if image_names is None else image_names)
            if not self.get_image_path(name).exists()
            or hash_file(self.get_image_path(name)) != entries[name].get("sha256")
        ]

    def check_procedure(self, procedure: Procedure) -> None:
        """Raise `UserError` if `procedure` cannot be run with this bank's image columns."""
        if objection := procedure.find_incompatibility(self.image_columns):
            raise UserError(f"In [{self.task.name}], {objection}.")

    def verify_images(self, image_names: Iterable[str] | None = None) -> None:
        """Raise `UserError` if any of `image_names` (by default, all) is missing or fails its checksum."""
        if altered_names := self.find_altered_images(image_names):
            raise UserError(
                f"{len(altered_names)} images of the {self.name} bank are missing or altered, "
                f"such as {altered_names[0]}. "
                f"To restore them, run: {format_command('build', self.study_directory)}"
            )


def read_trial_list(content: bytes, task: Task, extras: Iterable[str]) -> pd.DataFrame:
    """Parse the CSV bytes `content`. The task's string columns and `extras` are kept as text."""
    text_columns = [
        "trial_id",
        "answer",
        *extras,
        *task.pictures,
        *(name for name, column in task.columns.items() if column.dtype == "str"),
    ]
    return pd.read_csv(
        io.BytesIO(content), dtype=dict.fromkeys(text_columns, str), keep_default_na=False, na_values=[""]
    )
