"""`export`."""

from importlib.util import find_spec
from os import PathLike
from pathlib import Path
from typing import Any

import torch

from kanopy.checks import one_of
from kanopy.exchange.exportable import Exportable, Interface
from kanopy.store import write_atomically

FORMATS = "onnx", "c"


def export(
    model: Any,
    path: str | PathLike[str],
    to: str | None = None,
    *,
    dtype: torch.dtype | str | None = None,
    name: str = "kanopy",
    example: Any = None,
) -> Interface:
    """Write a model as one file that runs without Kanopy, and return how to call it. Print that to see.

    Args:
        model: a `KAN`, or an estimator. For ONNX also an image classifier, or any module with an `example`.
        to: "onnx" or "c". By default, as the path ends.
        dtype: float32 or float64. By default C takes float64, and ONNX the model's own.
        name: what every name in a C file begins with, as in `kanopy_predict`.
        example: a batch of inputs for a module of your own, or a tuple of them. Their first axis is left free.
    """
    ending = Path(path).suffix.lower().removeprefix(".")
    if to is None and ending not in FORMATS:
        raise ValueError(f"{path} ends in neither .onnx nor .c, so say which to export to")
    is_c = one_of("to", to or ending, FORMATS) == "c"
    # One signature by default, for a C compiler cannot check a caller in another file.
    exportable = Exportable.of(model, dtype or ("float64" if is_c else None))
    if example is not None and (is_c or exportable.features):
        raise ValueError("example is only for a module that is exported to ONNX")
    if is_c:
        from kanopy.exchange.c_code import c_source

        content = c_source(exportable, name).encode()
    elif not all(map(find_spec, ("onnx", "onnxruntime", "onnxscript"))):
        raise ValueError("to export to ONNX, install the extra: pip install 'kanopy[onnx]'")
    else:
        from kanopy.exchange.onnx_graph import onnx_model

        content = onnx_model(exportable, example).SerializeToString()
    write_atomically(Path(path), content)
    return exportable.interface
