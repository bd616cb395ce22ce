"""Arrays in, arrays out."""

from typing import Any

import torch
from numpy.typing import NDArray
from torch.nn import Module

from kanopy.training.data import Feeder
from kanopy.training.task import in_mode


@torch.no_grad()
def predict(model: Module, x: Any) -> NDArray[Any]:
    """The model's outputs in evaluation mode, as a NumPy array with a row for each row of `x`.

    Rows pass through in chunks, so memory stays flat. A classifier gives logits. `x` may be a tuple of inputs.

    >>> from kanopy import KAN
    >>> predict(KAN([2, 3, 1]), torch.zeros(5, 2)).shape
    (5, 1)
    """
    feeder = Feeder(model)
    inputs = feeder.checked("x", x)
    rows, step = len(inputs[0]), feeder.rows_at_once(inputs)
    with in_mode(model, training=False):
        for start in range(0, max(rows, 1), step):
            chunk = model(*feeder.moved(tuple(each[start : start + step] for each in inputs)))
            if start == 0:
                dtype = torch.float32 if chunk.dtype == torch.bfloat16 else chunk.dtype  # NumPy has no bfloat16
                outputs = torch.empty(rows, *chunk.shape[1:], dtype=dtype, device="cpu")
            outputs[start : start + step] = chunk
    return outputs.numpy()
