"""A model as an ONNX graph with a free batch size. PyTorch traces it, and onnxruntime checks the result."""

import logging
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import onnx
import onnxruntime
import torch
from torch import Tensor

from kanopy.arrays import as_tensor
from kanopy.exchange.encoder import Encoder
from kanopy.exchange.exportable import Exportable
from kanopy.exchange.onnx_edits import drop_traces, read_categories_as_text, replace_rare_functions
from kanopy.network import KAN
from kanopy.nn import EdgeLayer, KANLinear
from kanopy.vision import ImageClassifier

_OPSET, _TEXT_OPSET = 18, 20  # the second has regular expressions
_TRACED_ROWS = 2  # PyTorch takes a size of 1 as fixed
_ROWS, _IMAGES = 64, 5  # to check with


class _Estimator(torch.nn.Module):
    def __init__(self, exportable: Exportable, encoder: Encoder) -> None:
        super().__init__()
        self.encoder, self.network, self.gives = encoder, exportable.network, exportable.interface.gives

    def forward(self, first: Tensor, codes: Tensor | None = None) -> Tensor:
        y = self.network(self.encoder(first, codes) if self.encoder.numeric else self.encoder(None, first))
        y = y.softmax(1) if self.gives == "probabilities" else y
        # `predict` refuses an infinite cell, which a graph has no good way to do.
        return y.masked_fill((first.abs() == torch.inf).any(1, keepdim=True), torch.nan) if self.encoder.numeric else y


class _FirstOutput(torch.nn.Module):
    def __init__(self, model: torch.nn.Module) -> None:
        super().__init__()
        self.model = model

    def forward(self, *inputs: Tensor) -> Tensor:
        y = self.model(*inputs)
        return y if isinstance(y, Tensor) else next(iter(y.values() if isinstance(y, dict) else y))


def onnx_model(exportable: Exportable, example: Any) -> onnx.ModelProto:
    module, encoder = exportable.network, exportable.features and Encoder(exportable.features, exportable.dtype)
    for function in (function for part in module.modules() if isinstance(part, KAN) for function in part.functions()):
        if function.numeric is None:
            raise ValueError(f"SciPy computes the function {function.name!r}; for ONNX give it one in PyTorch too")
    if encoder:
        module, inputs = _Estimator(exportable, encoder).eval(), _table_inputs(encoder)
    elif example is None:
        inputs = _own_inputs(module, exportable.dtype)
    else:
        inputs = _given_inputs(example, module, exportable.dtype)
    opset = _TEXT_OPSET if encoder and encoder.categorical else _OPSET
    model = _traced(module, {name: _resized(given, _TRACED_ROWS) for name, given in inputs.items()}, opset)
    drop_traces(model)
    replace_rare_functions(model)
    _check(model, module, inputs)
    if encoder and encoder.categorical:
        read_categories_as_text(model, "codes", "categories", encoder.categorical)
    onnx.helper.set_model_props(model, {"kanopy": exportable.interface.as_json()})
    return model


def _table_inputs(encoder: Encoder) -> dict[str, Tensor]:
    x = torch.ones(_ROWS, encoder.width, dtype=encoder.dtype)
    x[1::2] = torch.nan  # empty cells stand for typical values
    counts = torch.tensor([len(source.categories) + 1 for source in encoder.categorical]).long()
    codes = torch.arange(_ROWS).unsqueeze(1) % counts
    return {name: tensor for name, tensor in {"x": x, "codes": codes}.items() if tensor.numel()}


def _own_inputs(module: Any, dtype: torch.dtype) -> dict[str, Tensor]:
    def uniform(*shape: int) -> Tensor:
        return torch.rand(*shape, dtype=dtype, generator=torch.Generator().manual_seed(0))

    def across(layer: KANLinear, inputs: int) -> Tensor:
        low, high = layer.basis.bounds()
        return low.min().item() + (high.max() - low.min()).item() * (1.2 * uniform(_ROWS, inputs) - 0.1)

    if isinstance(module, KAN):
        return {"x": module.input_shift + module.input_scale * across(module.layers[0], module.widths[0])}
    if isinstance(module, KANLinear):
        return {"x": across(module, module.in_features)}
    if isinstance(module, ImageClassifier):
        return {"x": module.pixel_range[1] * uniform(_IMAGES, *module.shape)}
    raise ValueError(
        f"a {type(module).__name__} exports only from Python: pass a batch of its inputs to kanopy.export as example="
    )


def _given_inputs(example: Any, module: torch.nn.Module, dtype: torch.dtype) -> dict[str, Tensor]:
    tensors = [as_tensor("example", array).cpu() for array in (example if isinstance(example, tuple) else [example])]
    if len({len(tensor) for tensor in tensors}) != 1 or not len(tensors[0]):
        raise ValueError(
            f"the examples need one batch size, but have shapes {[tuple(tensor.shape) for tensor in tensors]}"
        )
    names = ["x"] if len(tensors) == 1 else [f"x{number + 1}" for number in range(len(tensors))]
    takes_reals = isinstance(module, KAN | EdgeLayer | ImageClassifier)  # whole numbers may be another module's tokens
    rows = min(max(len(tensors[0]), _TRACED_ROWS + 1), _ROWS)
    return {
        name: _resized(tensor.to(dtype) if takes_reals or tensor.is_floating_point() else tensor, rows)
        for name, tensor in zip(names, tensors, strict=True)
    }


def _resized(batch: Tensor, rows: int) -> Tensor:
    return batch[torch.arange(rows) % len(batch)]


@contextmanager
def _quiet_exporter() -> Iterator[None]:
    """It remarks on its own internals, such as that torchvision is not installed."""
    logger = logging.getLogger("torch.onnx")
    level = logger.level
    logger.setLevel(logging.ERROR)
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        logger.setLevel(level)


def _traced(module: torch.nn.Module, inputs: dict[str, Tensor], opset: int) -> onnx.ModelProto:
    try:
        with _quiet_exporter():
            program = torch.onnx.export(
                _FirstOutput(module).eval(),
                tuple(inputs.values()),
                input_names=list(inputs),
                output_names=["y"],
                dynamic_shapes=(tuple({0: "batch"} for _ in inputs),),
                opset_version=opset,
                verbose=False,
            )
    except torch.onnx.OnnxExporterError as error:
        cause = " ".join(str(error.__cause__ or error).strip().split("\n\n")[0].split())[:300]
        if any(getattr(part, "batch_first", True) is False for part in module.modules()):
            cause += "; every input needs the batch first, so see to batch_first"
        raise ValueError(f"PyTorch cannot trace the {type(module).__name__} into ONNX: {cause}") from error
    assert program is not None
    return program.model_proto


def _check(model: onnx.ModelProto, module: torch.nn.Module, inputs: dict[str, Tensor]) -> None:
    """On another batch size than was traced."""
    try:
        session = onnxruntime.InferenceSession(model.SerializeToString(), providers=["CPUExecutionProvider"])
        got = session.run(["y"], {given.name: inputs[given.name].numpy() for given in session.get_inputs()})[0]
    except Exception as error:  # the runtime's errors have no common class
        advice = "; try float32" if "NOT_IMPLEMENTED" in str(error) else ""
        raise ValueError(
            f"onnxruntime cannot run the exported model ({' '.join(str(error).split())}){advice}"
        ) from error
    with torch.no_grad():
        wanted = _FirstOutput(module)(*inputs.values()).numpy()
    size = np.abs(wanted[np.isfinite(wanted)]).max(initial=0)
    if isinstance(module, KAN):  # the rows may all have missed a narrow peak
        size = max(size, module.output_scale.abs().max().item())
    if got.shape != wanted.shape or not np.allclose(got, wanted, 0, 1e-3 * size, equal_nan=True):
        raise ValueError(f"traced into ONNX, the {type(module).__name__} no longer gives the same outputs")
