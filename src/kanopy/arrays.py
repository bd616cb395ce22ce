"""Users' arrays as tensors."""

from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

Array = NDArray[np.float64]
_CHECKED_AT_ONCE = 1 << 18


def as_tensor(name: str, array: Any) -> Tensor:
    """A tensor of real numbers with at least one axis. It shares the array's memory where it can."""
    if not isinstance(array, Tensor):
        try:
            numbers = array.astype(float).filled(np.nan) if np.ma.is_masked(array) else np.asarray(array)
            if numbers.dtype.kind == "O" or numbers.dtype == np.longdouble:
                numbers = numbers.astype(np.float64)
            array = torch.from_numpy(np.require(numbers, numbers.dtype.newbyteorder("="), ["C", "W"]))
        except (TypeError, ValueError) as error:
            raise ValueError(f"{name} must be an array of real numbers, but got {_describe(array)}") from error
    if array.is_complex() or array.ndim == 0:
        raise ValueError(f"{name} must be an array of real numbers, but got {_describe(array)}")
    if array.layout != torch.strided:
        raise ValueError(f"{name} must be a dense array, but is {array.layout}; call to_dense() on it")
    return array.detach()


def check_finite(name: str, tensor: Tensor, dtype: torch.dtype = torch.float64) -> None:
    """Refuse NaN, infinity, and numbers that would become infinite in `dtype`."""
    if not tensor.is_floating_point() or tensor.numel() == 0:
        return
    step = max(1, _CHECKED_AT_ONCE // tensor[0].numel())
    for start in range(0, len(tensor), step):
        finite = tensor[start : start + step].to(dtype).isfinite()
        if not finite.all():
            row, *rest = (~finite).nonzero()[0].tolist()
            value = tensor[(start + row, *rest)].item()
            column = f", column {', '.join(map(str, rest))}" if rest else ""
            reason = f"too large for {dtype}" if np.isfinite(value) else "not a finite number"
            raise ValueError(f"{name} has {value} in row {start + row}{column}, which is {reason}")


def column_names(x: Any) -> list[str] | None:
    """Those of a DataFrame, if they are different strings."""
    names = list(getattr(x, "column_names" if hasattr(type(x), "column_names") else "columns", ()))
    return names if names and all(isinstance(name, str) for name in names) and len(set(names)) == len(names) else None


def select_columns(x: Any, names: list[str]) -> Any:
    return x.select(names) if hasattr(type(x), "select") else x[names]  # polars and Arrow, or pandas


def default_names(count: int) -> list[str]:
    return [f"x{number}" for number in range(1, count + 1)]


def _describe(array: Any) -> str:
    if hasattr(array, "select_dtypes"):
        return f"a DataFrame with other things in {list(array.select_dtypes(exclude=['number', 'bool']).columns)}"
    dtype = getattr(array, "dtype", None)
    return type(array).__name__ if dtype is None else f"shape {tuple(array.shape)} and dtype {dtype}"
