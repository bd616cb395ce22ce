"""Other libraries' tables as pandas's."""

from typing import Any

import narwhals.stable.v2 as nw
import pandas as pd

from kanopy.tables.cells import Column


def in_pandas(x: Any) -> Any:
    """Anything but a table is returned as it is. By columns, as polars's own conversion needs pyarrow."""
    frame = x if isinstance(x, pd.DataFrame) else nw.from_native(x, eager_only=True, pass_through=True)
    return (
        pd.DataFrame({name: _column(frame[name]) for name in frame.columns}) if isinstance(frame, nw.DataFrame) else x
    )


def _column(cells: Any) -> Column:
    if isinstance(cells.dtype, nw.Datetime) and cells.dtype.time_zone:
        return pd.Series(cells.to_numpy()).dt.tz_localize("UTC").dt.tz_convert(cells.dtype.time_zone)
    if cells.dtype in (nw.Categorical, nw.Enum):
        return pd.Series(cells.to_list(), dtype="category")
    return pd.Series(cells.to_numpy())
