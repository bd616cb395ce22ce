"""The data of an inverse problem."""

from typing import Any, NamedTuple

import numpy as np

from kanopy.arrays import Array, as_tensor
from kanopy.pde.geometry.domain import Domain
from kanopy.pde.language.vocabulary import Vocabulary


class Measurements(NamedTuple):
    places: Array  # (rows, variables)
    values: Array  # (rows, outputs), with NaN where nothing was measured


def _by_name(table: Any, names: list[str]) -> Any:
    return table[names] if set(names) <= set(getattr(table, "columns", ())) else table


def as_points(name: str, points: Any, variables: list[str]) -> Array:
    rows = as_tensor(name, _by_name(points, variables)).double().numpy(force=True)
    rows = rows[:, None] if rows.ndim == 1 and len(variables) == 1 else rows
    if rows.ndim != 2 or rows.shape[1] != len(variables):
        raise ValueError(f"{name} must have a column for each of {', '.join(variables)}, but has shape {rows.shape}")
    return rows


def _columns(name: str, given: Any, rows: int, vocabulary: Vocabulary) -> Array:
    values = as_tensor(name, given).double().numpy(force=True)
    values, shape = values[:, None] if values.ndim == 1 else values, (rows, len(vocabulary.unknowns))
    if values.shape != shape:
        raise ValueError(f"{name} must have shape {shape}, but have shape {values.shape}")
    return values


def read_measurements(data: Any, domain: Domain, vocabulary: Vocabulary) -> Measurements:
    if not isinstance(data, tuple | list) or len(data) != 2:
        raise ValueError(f"data must be a pair (points, values), but got a {type(data).__name__}")
    places, given = (
        as_points("the data's points", data[0], vocabulary.variables),
        _by_name(data[1], vocabulary.unknowns),
    )
    if not len(places):
        raise ValueError("the data have no rows")
    parts = [np.real(np.asarray(given)), np.imag(np.asarray(given))] if vocabulary.is_complex else [given]
    stacked = np.stack([_columns("the data's values", part, len(places), vocabulary) for part in parts], 2)
    values = np.where(np.isnan(stacked).any(2, keepdims=True), np.nan, stacked).reshape(len(places), -1)
    if np.isinf(values).any() or np.isnan(values).all():
        raise ValueError("the data's values must be finite, or NaN where nothing was measured, and not all NaN")
    nearest = places.clip(domain.low, domain.high)
    is_inside = (np.abs(places - nearest) <= domain.box.slack(1e-6)).all(1)
    for shape in domain.shapes:  # coordinates on a curved edge are seldom given to many digits
        is_inside &= shape.contains(nearest, domain.box.slack(1e-3))
    for row in np.flatnonzero(~is_inside)[:1]:
        raise ValueError(
            f"the data's point {row}, {places[row].tolist()}, lies outside the domain; "
            f"the order is {', '.join(vocabulary.variables)}"
        )
    return Measurements(nearest, values)


def read_sigma(sigma: Any, data: Measurements | None, vocabulary: Vocabulary) -> Array:
    """Shaped like the values, from one number, one for each unknown or each row, or one for each value."""
    if data is None:
        raise ValueError("sigma is the standard deviation of the data, but there are none")
    rows, unknowns = len(data.values), len(vocabulary.unknowns)
    given = as_tensor("sigma", np.atleast_1d(_by_name(sigma, vocabulary.unknowns))).double().numpy(force=True)
    if given.shape == (rows,) and rows == unknowns > 1:
        raise ValueError(f"sigma could be for each row or for each unknown; give it the shape {(rows, unknowns)}")
    if given.shape not in ((1,), (unknowns,), (rows,), (rows, 1), (rows, unknowns)):
        raise ValueError(f"sigma must be a number, or have shape {(rows, unknowns)}, but has shape {given.shape}")
    given = np.broadcast_to(given[:, None] if given.shape == (rows,) else given, (rows, unknowns))
    sigmas = given.repeat(len(vocabulary.outputs) // unknowns, 1)
    for row, column in np.argwhere(~((sigmas > 0) & np.isfinite(sigmas)) & np.isfinite(data.values))[:1]:
        raise ValueError(f"sigma must be positive and finite, but is {sigmas[row, column]} in row {row}")
    return sigmas
