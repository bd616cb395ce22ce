"""Changes to a traced ONNX graph."""

from collections.abc import Mapping, Sequence
from typing import Any

import onnx
from onnx import TensorProto, helper

_ONLY_IN_FLOAT32 = {"Acos", "Acosh", "Asin", "Asinh", "Atan", "Atanh", "Cosh", "Erf", "Sinh", "Tan"}  # in onnxruntime
_TEXT_DOMAIN = "ai.onnx.ml"


def drop_traces(model: onnx.ModelProto) -> None:
    """The exporter notes where each node came from, with paths on the user's machine."""
    graph = model.graph
    for part in graph, *graph.node, *graph.input, *graph.output, *graph.value_info, *graph.initializer:
        part.ClearField("metadata_props")


def narrow_rare_functions(model: onnx.ModelProto) -> None:
    graph, nodes = model.graph, []
    values = (*graph.value_info, *graph.output)
    doubles = {each.name for each in values if each.type.tensor_type.elem_type == TensorProto.DOUBLE}
    for node in graph.node:
        if node.op_type in _ONLY_IN_FLOAT32 and (result := node.output[0]) in doubles:
            nodes += [
                helper.make_node("Cast", node.input, [f"{result}_argument"], to=TensorProto.FLOAT),
                helper.make_node(node.op_type, [f"{result}_argument"], [f"{result}_narrow"]),
                helper.make_node("Cast", [f"{result}_narrow"], [result], to=TensorProto.DOUBLE),
            ]
        else:
            nodes.append(node)
    _set_nodes(graph, nodes)


def read_categories_as_text(
    model: onnx.ModelProto, codes: str, text: str, spellings: Sequence[Mapping[str, int]]
) -> None:
    """Replace the input `codes` with `text`. Any other spelling gets the code after a column's last."""
    graph, columns = model.graph, [f"{text}_{column}" for column in range(len(spellings))]
    nodes = [helper.make_node("Split", [text], columns, axis=1, num_outputs=len(columns))]
    for column, known in zip(columns, spellings, strict=True):
        table: Any = {"keys_strings": list(known), "values_int64s": list(known.values())}
        unseen = max(known.values()) + 1
        nodes.append(
            helper.make_node(
                "LabelEncoder", [column], [f"{column}_codes"], domain=_TEXT_DOMAIN, default_int64=unseen, **table
            )
        )
    nodes.append(helper.make_node("Concat", [f"{column}_codes" for column in columns], [codes], axis=1))
    _set_nodes(graph, [*nodes, *graph.node])
    (replaced,) = (each for each in graph.input if each.name == codes)
    replaced.name, replaced.type.tensor_type.elem_type = text, TensorProto.STRING
    model.opset_import.append(helper.make_opsetid(_TEXT_DOMAIN, 2))


def _set_nodes(graph: onnx.GraphProto, nodes: list[onnx.NodeProto]) -> None:
    copies = onnx.GraphProto(node=nodes)
    graph.ClearField("node")
    graph.node.extend(copies.node)
