"""Changes to a traced ONNX graph."""

from collections.abc import Sequence
from typing import Any

import onnx
from onnx import TensorProto, helper

from kanopy.tabular.features import Source
from kanopy.tabular.spellings import exact_pattern, key_of, pattern_of

_ONLY_IN_FLOAT32 = {"Acos", "Acosh", "Asin", "Asinh", "Atan", "Atanh", "Cosh", "Erf", "Sinh", "Tan"}  # in onnxruntime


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


def read_categories_as_text(model: onnx.ModelProto, codes: str, text: str, sources: Sequence[Source]) -> None:
    """Replace the input `codes` with `text`, which is matched to the categories as `Source.codes` matches it."""
    graph, columns = model.graph, [f"{text}_{column}" for column in range(len(sources))]
    nodes = [helper.make_node("Split", [text], columns, axis=1, num_outputs=len(columns))]
    for column, source in zip(columns, sources, strict=True):
        nodes += _look_up(column, source)
    nodes.append(helper.make_node("Concat", [f"{column}_codes" for column in columns], [codes], axis=1))
    _set_nodes(graph, [*nodes, *graph.node])
    (replaced,) = (each for each in graph.input if each.name == codes)
    replaced.name, replaced.type.tensor_type.elem_type = text, TensorProto.STRING


def _look_up(column: str, source: Source) -> list[onnx.NodeProto]:
    """From (rows, 1) texts to their codes. Each different text is matched once, and one that fits nothing is unseen."""
    nodes, unseen = list[onnx.NodeProto](), len(source.categories)

    def node(kind: str, *inputs: str, **attributes: Any) -> str:
        nodes.append(helper.make_node(kind, inputs, [f"{column}_{len(nodes)}"], **attributes))
        return nodes[-1].output[0]

    def matches(texts: str, patterns: dict[str, int]) -> str:
        """The code of the first pattern that fits."""
        fits = [node("RegexFullMatch", texts, pattern=pattern) for pattern in [*patterns, "(?s).*"]]
        first = node("ArgMax", node("Cast", node("Concat", *fits, axis=1), to=TensorProto.UINT8), axis=1)
        return node("Gather", node("Constant", value_ints=[*patterns.values(), unseen]), first)

    nodes.append(helper.make_node("Unique", [column], [f"{column}_texts", "", f"{column}_places"]))
    second_axis, keys = node("Constant", value_ints=[1]), source.keys()
    # Categories that share a key, such as AA and aa, are known only by their own names.
    patterns = {exact_pattern(name): code for code, name in enumerate(source.categories) if key_of(name) not in keys}
    patterns |= {pattern_of(key): code for key, code in keys.items()}
    found = matches(node("Unsqueeze", f"{column}_texts", second_axis), patterns)
    return [*nodes, helper.make_node("Gather", [found, f"{column}_places"], [f"{column}_codes"])]


def _set_nodes(graph: onnx.GraphProto, nodes: list[onnx.NodeProto]) -> None:
    copies = onnx.GraphProto(node=nodes)
    graph.ClearField("node")
    graph.node.extend(copies.node)
