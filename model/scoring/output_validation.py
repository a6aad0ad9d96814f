"""Validates a model's output before it is stored, while an error can still name the model."""

import numpy as np
import pandas as pd
import torch
from numpy.typing import NDArray
from pandas.api.types import is_number, is_scalar

from ...core.errors import UserError
from ...core.task import Task
from ...participants.response_table import GENERAL_COLUMNS, MODEL_COLUMNS
from ..protocol import Observer

MAX_MAGNITUDE = 1e15  # Above it, a float32 sum of squares overflows.

type Features = NDArray[np.float32]


def to_matrix(observer: Observer, output: object, image_count: int) -> Features:
    """Return the `output` of `observer` as (image_count, values). Raise `UserError` if it is not such an array."""
    prefix = f"For {image_count} images, {observer.name} returned"
    hint = "It must return one array or tensor, with one row of numbers for each image."
    try:
        if isinstance(output, tuple) and any(np.shape(part)[:1] == (image_count,) for part in output):
            raise TypeError  # A tuple such as (features, logits) could be misread as the rows of two images.
        values = np.asarray(output.detach().float().cpu() if isinstance(output, torch.Tensor) else output, np.float64)
    except TypeError, ValueError, RuntimeError:
        raise UserError(f"{prefix} a {type(output).__name__}. {hint}") from None
    if values.shape[:1] != (image_count,) or not values.size:
        raise UserError(f"{prefix} shape {values.shape}. {hint}")
    if not np.isfinite(values).all():
        raise UserError(f"{prefix} values that are not finite. Remove the cause of the NaN or infinite values.")
    if (magnitude := np.abs(values).max()) > MAX_MAGNITUDE:
        raise UserError(f"{prefix} values as large as {magnitude:.0e}. Scale them to at most {MAX_MAGNITUDE:.0e}.")
    return values.astype(np.float32).reshape(image_count, -1)


def validate_responses(observer: Observer, task: Task, responses: pd.DataFrame, *reserved_names: str) -> None:
    """Raise `UserError` unless every column of `responses` has a permitted name and valid values.

    The names of the response table's other columns are reserved, as are `reserved_names`.
    """
    reserved = {*GENERAL_COLUMNS, *task.crossed_factors, "excluded", "ms", "level", *reserved_names} - {"response"}
    for name, cells in responses.items():
        if name in reserved or not isinstance(name, str) or responses.columns.has_duplicates:
            raise UserError(f"A model cannot return a column named {name}. Rename it.")
        non_scalars = cells[~cells.map(is_scalar).astype(bool)]
        if len(non_scalars):
            raise UserError(
                f"{observer.name} returned {non_scalars.iloc[0]!r:.60} as {name}. Return one scalar for each trial."
            )
        values = cells.dropna()
        requirement, is_valid = _check_values(task, name, values)
        if not is_valid.all():
            first_invalid = values[~is_valid].tolist()[0]
            raise UserError(f"{observer.name} returned {first_invalid!r:.60} as {name}, which must be {requirement}.")


def _check_values(task: Task, name: str, values: pd.Series) -> tuple[str, pd.Series]:
    """Return the requirement for the column `name`, and whether each of `values` meets it."""
    if name == "response":
        return f"{', '.join(map(repr, task.answers))} or None", values.isin(task.answers)
    column = {**task.columns, **MODEL_COLUMNS}.get(name)
    if column is None or column.dtype == "str":
        return "a scalar", values.notna()
    if column.dtype == "boolean":
        return "True or False", values.map(lambda value: isinstance(value, bool | np.bool_)).astype(bool)
    is_real = values.map(lambda value: is_number(value) and not isinstance(value, bool | np.bool_ | complex))
    numbers = values.where(is_real.astype(bool)).astype(float)
    if name == "confidence":
        return "a probability from 0 to 1", numbers.between(0, 1)
    if column.dtype == "Int64":
        return "a non-negative integer", numbers.between(0, 2**31) & (numbers % 1 == 0)
    return f"a number of at most {MAX_MAGNITUDE:.0e}", numbers.abs() <= MAX_MAGNITUDE
