"""A problem from a TOML file, whose keys are the arguments of `Problem`."""

import tomllib
from collections.abc import Callable
from os import PathLike
from pathlib import Path
from typing import Any

from kanopy.pde.statement.conditions import listed
from kanopy.pde.statement.problem import Problem

_KEYS = (
    "domain",
    "equations",
    "conditions",
    "where",
    "polygon",
    "unknowns",
    "parameters",
    "constants",
    "data",
    "sigma",
    "eigenvalue",
)
DataReader = Callable[[Path, list[str], list[str]], Any]


def read_problem(path: str | PathLike[str], read_data: DataReader | None = None) -> Problem:
    """A `Problem` from a TOML file of its arguments.

    `data` there is a list of rows, the variables then the unknowns, or else the name of a table for `read_data`.
    Then `sigma` may name that table's columns too.
    """
    path = Path(path)
    try:
        given = tomllib.loads(path.read_text("utf-8-sig"))
        for key in (key for key in given if key not in _KEYS):
            raise ValueError(f"{key!r} is none of the keys {', '.join(_KEYS)}")
        for table, key in (
            (table, key) for table, value in given.items() if isinstance(value, dict) for key in value if key in _KEYS
        ):
            raise ValueError(f"{key} stands under [{table}]; move it above the first [section]")
        for key in (key for key in _KEYS[:2] if key not in given):
            raise ValueError(f"it has no {key}")
        if "data" in given:
            names = list(given["domain"]), listed(given.get("unknowns", "u"))
            if (
                isinstance(given["data"], str)
                and (columns := listed(given.get("sigma")))
                and all(isinstance(each, str) for each in columns)
            ):
                given["sigma"] = _data(given["data"], path.parent, names[0], columns, read_data)[1]
            given["data"] = _data(given["data"], path.parent, *names, read_data)
        return Problem(**given)
    except UnicodeError as error:
        raise ValueError(f"{path} is not UTF-8 text, as TOML must be") from error
    except tomllib.TOMLDecodeError as error:
        raise ValueError(f'{path} is not TOML: {error}. Formulas, and places such as "t = 0", need quotes') from error
    except (TypeError, ValueError) as error:
        raise ValueError(f"{path}: {error}") from error


def _data(given: Any, folder: Path, variables: list[str], unknowns: list[str], read_data: DataReader | None) -> Any:
    if isinstance(given, str) and read_data:
        return read_data(folder / given, variables, unknowns)
    if not isinstance(given, list) or any(
        not isinstance(row, list) or len(row) != len(variables + unknowns) for row in given
    ):
        raise ValueError(
            f"data must be a list of rows [{', '.join(variables + unknowns)}]; "
            "only kanopy solve also takes a file's name"
        )
    return [row[: len(variables)] for row in given], [row[len(variables) :] for row in given]
