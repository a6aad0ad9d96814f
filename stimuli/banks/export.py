"""Export of a bank as conditions files for PsychoPy Builder and Pavlovia, and as meshes."""

import shutil
from collections.abc import Mapping
from pathlib import Path

import pandas as pd

from ...core.progress import track_progress
from .bank import Bank

# Builder makes a variable of every column, and rejects names that Python or its components use.
BUILDER_NAMES = {"image": "pair_image", "object": "shape", "angle": "disparity"}


def export_conditions(bank: Bank, output_directory: Path, keys: Mapping[str, str]) -> None:
    """Write conditions.csv, practice.csv and their images. `keys` maps each response to its key, for corrAns."""
    bank.verify_images()
    (output_directory / "pictures").mkdir(parents=True)
    for name in track_progress(bank.manifest.pictures, f"Copying {bank.task.name}"):
        shutil.copyfile(bank.get_image_path(name), output_directory / name)
    trials = bank.trials.drop(columns=bank.manifest.extras).assign(corrAns=bank.trials["answer"].map(keys))
    boolean_columns = trials.select_dtypes(bool).columns  # PsychoJS reads 0 and 1 as false and true.
    trials = trials.astype(dict.fromkeys(boolean_columns, int))
    column_names = {column: f"{column}_image" for column in bank.image_columns} | BUILDER_NAMES
    for is_practice, rows in trials.rename(columns=column_names).groupby("practice"):
        _write_csv(rows, output_directory / ("practice.csv" if is_practice else "conditions.csv"))
    if turntables := bank.manifest.turntables:
        frames = [(name, *frame) for name, image_names in turntables.items() for frame in enumerate(image_names)]
        _write_csv(pd.DataFrame(frames, columns=["turntable", "frame", "picture"]), output_directory / "turntables.csv")


def export_meshes(bank: Bank, output_directory: Path) -> None:
    """Write each object or tower of `bank` as STL and GLB, with y up and a cube's side as the unit."""
    mesh_factories = dict(filter(None, map(bank.get_mesh_factory, bank.list_images(bank.trials))))
    for name, make_mesh in track_progress(mesh_factories.items(), "Writing meshes"):
        output_directory.mkdir(exist_ok=True)
        mesh = make_mesh()
        for suffix in (".stl", ".glb"):
            mesh.export(output_directory / (name + suffix))


def _write_csv(table: pd.DataFrame, path: Path) -> None:
    table.to_csv(path, index=False, lineterminator="\n")
