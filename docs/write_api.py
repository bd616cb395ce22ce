"""Writes api.md from the docstrings: `make docs`. A name that is listed here is promised to users."""

import inspect
import re
import textwrap
from operator import attrgetter
from pathlib import Path
from typing import Any

import kanopy
from kanopy.bases import KernelBasis

PUBLIC = {name: getattr(kanopy, name) for name in kanopy.__all__}
BASES = [name for name, kind in PUBLIC.items() if isinstance(kind, type) and issubclass(kind, KernelBasis)]
SECTIONS = {
    "Networks and training": "KAN fit predict refine History LevenbergMarquardt LBFGS Adam TorchOptimizer",
    "Bases": " ".join([*BASES, "Basis"]),
    "Reading and editing": "plot summary attribute prune edge set_edge freeze_edge unfreeze_edge remove_edge "
    "remove_node widen deepen separability symmetry",
    "Formulas": "discover Discovery tidy suggest_symbolic fix_symbolic unfix_symbolic auto_symbolic formula "
    "from_formula to_latex to_text to_numpy Function",
    "Estimators": "KANRegressor KANClassifier",
    "Files": "save load export from_pykan",
    "Differential equations": "pde.Problem pde.read_problem pde.solve pde.Solution pde.Solution.predict "
    "pde.Solution.evaluate pde.Solution.integrate pde.Solution.error_at pde.Solution.residual_at pde.Solution.formula "
    "pde.eigensolve pde.Modes",
    "Layers": "nn.KANLinear nn.KANConv1d nn.KANConv2d nn.KANConv3d nn.kanify nn.KANRNN nn.KANGRU nn.KANLSTM "
    "nn.KANMultiheadAttention nn.KANAdditiveAttention nn.KeyValueCache nn.KANEncoderBlock nn.KANDecoderBlock "
    "nn.sinusoidal_positions nn.KANGCNConv nn.KANGINConv nn.GraphKAN nn.GraphLayer",
    "Images": "vision.read_images vision.fit_images vision.ImageClassifier",
    "Text": "text.read_text text.read_lines text.read_pairs text.fit_text text.generate text.text_loss text.GPT "
    "text.RecurrentLanguageModel text.NGram text.fit_translator text.translate text.bleu text.plot_attention",
}
NOT_CONSTRUCTED = {"Basis", "Discovery", "History", "nn.GraphLayer", "pde.Modes", "pde.Solution"}
FOR_FILES = {"columns", "edits", "units"}  # KAN's arguments that only `load` gives


def signature(name: str, thing: Any) -> str:
    if name in NOT_CONSTRUCTED:
        return f"kanopy.{name}"
    parameters = [
        parameter.replace(annotation=parameter.empty)
        for parameter in inspect.signature(thing).parameters.values()
        if parameter.name != "self" and not (name == "KAN" and parameter.name in FOR_FILES)
    ]
    return f"kanopy.{name}{inspect.Signature(parameters)}"


def paragraph(text: str) -> str:
    """A docstring's paragraph as Markdown."""
    title, _, body = text.partition("\n")
    if title in ("Args:", "Attributes:"):
        items = re.sub(r"^    (\w[\w, ]*): ", r"- `\1`: ", re.sub(r"\n {8}", " ", body), flags=re.MULTILINE)
        return items if title == "Args:" else f"{title}\n\n{items}"
    if text.startswith("    "):
        return f"```text\n{textwrap.dedent(text)}\n```"
    return f"```pycon\n{text}\n```" if text.startswith(">>>") else text


def entry(name: str) -> str:
    thing = attrgetter(name)(kanopy)
    constructor = thing.__init__ if inspect.isclass(thing) and thing.__init__.__module__.startswith("kanopy") else None
    if not thing.__doc__:
        raise ValueError(f"{name} has no docstring")
    texts = [inspect.cleandoc(part.__doc__) for part in (thing, constructor) if part and part.__doc__]
    paragraphs = map(paragraph, sorted("\n\n".join(texts).split("\n\n"), key=lambda text: text.startswith(">>>")))
    return "\n\n".join([f"### `{name}`", f"`{signature(name, thing)}`", *paragraphs])


def page() -> str:
    parts = ["# API reference", "<!-- Written by `make docs`. Change the docstrings, not this page. -->"]
    for title, names in SECTIONS.items():
        parts += [f"## {title}", *map(entry, names.split())]
    return "\n\n".join(parts) + "\n"


if __name__ == "__main__":
    Path(__file__).with_name("api.md").write_text(page())
