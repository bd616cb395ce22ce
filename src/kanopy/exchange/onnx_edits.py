"""Changes to a traced ONNX graph."""

from collections.abc import Sequence
from typing import Any

import onnx
from onnx import TensorProto, helper

from kanopy.tables.spellings import exact_pattern, key_of, pattern_of
from kanopy.tabular.features.encoding import Source

_ONLY_IN_FLOAT32 = {"Acos", "Acosh", "Asin", "Asinh", "Atan", "Atanh", "Cosh", "Erf", "Sinh", "Tan"}  # in onnxruntime


class _Nodes(list[onnx.NodeProto]):
    """Call it to add a node, and get the name of that node's output."""

    def __init__(self, prefix: str) -> None:
        self._prefix = prefix

    def __call__(self, kind: str, *inputs: str, **attributes: Any) -> str:
        self.append(helper.make_node(kind, inputs, [f"{self._prefix}_{len(self)}"], **attributes))
        return self[-1].output[0]


def drop_traces(model: onnx.ModelProto) -> None:
    """The exporter notes where each node came from, with paths on the user's machine."""
    graph = model.graph
    for part in graph, *graph.node, *graph.input, *graph.output, *graph.value_info, *graph.initializer:
        part.ClearField("metadata_props")


def replace_rare_functions(model: onnx.ModelProto) -> None:
    graph, nodes = model.graph, []
    values = (*graph.value_info, *graph.output)
    doubles = {value.name for value in values if value.type.tensor_type.elem_type == TensorProto.DOUBLE}
    for node in graph.node:
        if node.op_type in _ONLY_IN_FLOAT32 and (result := node.output[0]) in doubles:
            added = _Nodes(result)
            value = _in_float64(added, node.op_type, node.input[0])
            nodes += [*added, helper.make_node("Identity", [value], [result])]
        else:
            nodes.append(node)
    _set_nodes(graph, nodes)


def _in_float64(node: _Nodes, kind: str, x: str) -> str:
    """The library's functions from those that the runtime has. Any other is computed in float32."""
    one = node("Constant", value=helper.make_tensor("one", TensorProto.DOUBLE, [], [1]))
    above, below = node("Add", one, x), node("Sub", one, x)
    if kind == "Tan":
        return node("Div", node("Sin", x), node("Cos", x))
    if kind == "Atanh":
        return node("Log", node("Sqrt", node("Div", above, below)))
    if kind in ("Asin", "Acos"):  # by the tangent of half the angle
        cosine = node("Sqrt", node("Mul", above, below))
        tangent = (
            node("Div", x, node("Add", one, cosine)) if kind == "Asin" else node("Sqrt", node("Div", below, above))
        )
        half = _in_float64(node, "Atan", tangent)
        return node("Add", half, half)
    rough = node("Cast", node(kind, node("Cast", x, to=TensorProto.FLOAT)), to=TensorProto.DOUBLE)
    if kind != "Atan":
        return rough
    # What is missing is so small that it equals its own tangent. The clip keeps an infinite x out of the ratio.
    limit = node("Constant", value=helper.make_tensor("limit", TensorProto.DOUBLE, [], [1e150]))
    x, sine, cosine = node("Clip", x, node("Neg", limit), limit), node("Sin", rough), node("Cos", rough)
    rise, run = node("Sub", node("Mul", x, cosine), sine), node("Add", cosine, node("Mul", x, sine))
    return node("Add", rough, node("Div", rise, run))


def read_categories_as_text(model: onnx.ModelProto, codes: str, text: str, sources: Sequence[Source]) -> None:
    """Replace the input `codes` with `text`, which is matched to the categories as `Source.codes` matches it."""
    graph, columns = model.graph, [f"{text}_{column}" for column in range(len(sources))]
    nodes = [helper.make_node("Split", [text], columns, axis=1, num_outputs=len(columns))]
    for column, source in zip(columns, sources, strict=True):
        nodes += _look_up(column, source)
    nodes.append(helper.make_node("Concat", [f"{column}_codes" for column in columns], [codes], axis=1))
    _set_nodes(graph, [*nodes, *graph.node])
    (replaced,) = (value for value in graph.input if value.name == codes)
    replaced.name, replaced.type.tensor_type.elem_type = text, TensorProto.STRING


def _look_up(column: str, source: Source) -> list[onnx.NodeProto]:
    """From (rows, 1) texts to their codes. Each different text is matched once, and one that fits nothing is unseen."""
    node, unseen = _Nodes(column), len(source.categories)

    def matches(texts: str, patterns: dict[str, int]) -> str:
        """The code of the first pattern that fits."""
        fits = [node("RegexFullMatch", texts, pattern=pattern) for pattern in [*patterns, "(?s).*"]]
        first = node("ArgMax", node("Cast", node("Concat", *fits, axis=1), to=TensorProto.UINT8), axis=1)
        return node("Gather", node("Constant", value_ints=[*patterns.values(), unseen]), first)

    node.append(helper.make_node("Unique", [column], [f"{column}_texts", "", f"{column}_places"]))
    second_axis, keys = node("Constant", value_ints=[1]), source.keys()
    # Categories that share a key, such as AA and aa, are known only by their own names.
    patterns = {exact_pattern(name): code for code, name in enumerate(source.categories) if key_of(name) not in keys}
    patterns |= {pattern_of(key): code for key, code in keys.items()}
    found = matches(node("Unsqueeze", f"{column}_texts", second_axis), patterns)
    return [*node, helper.make_node("Gather", [found, f"{column}_places"], [f"{column}_codes"])]


def _set_nodes(graph: onnx.GraphProto, nodes: list[onnx.NodeProto]) -> None:
    copies = onnx.GraphProto(node=nodes)
    graph.ClearField("node")
    graph.node.extend(copies.node)
