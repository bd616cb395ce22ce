"""The picture of a translation's attention."""

from typing import TYPE_CHECKING

import torch

from kanopy.text.translation.model import Translator
from kanopy.text.translation.pieces import END, START, padded
from kanopy.text.translation.translating import translate_pieces
from kanopy.training import in_mode

if TYPE_CHECKING:
    from matplotlib.figure import Figure


def plot_attention(model: Translator, sentence: str, beam: int = 5) -> "Figure":
    """A row for each piece of the translation, dark at the pieces of the sentence that it looked at."""
    from matplotlib.figure import Figure

    (source,), (target,) = translate_pieces(model, [sentence], beam)
    if not source:
        raise ValueError("an empty sentence has no attention to draw")
    device = model.embedding.weight.device
    with in_mode(model, training=False), torch.no_grad():
        weights = model.alignment(padded([[*source, END]]).to(device), padded([[START, *target]]).to(device))[0]
    height, width = (min(2.5 + 0.28 * pieces, 30) for pieces in weights.shape)
    figure = Figure((width, height), 120, layout="constrained")
    axes = figure.subplots()
    figure.colorbar(axes.imshow(weights.float().cpu(), "Blues", vmin=0), shrink=0.6, label="share of the attention")
    for axis, pieces, title in (axes.xaxis, source, "sentence"), (axes.yaxis, target, "translation"):
        axis.set_ticks(range(len(pieces) + 1), [*model.vocabulary.labels(pieces), "(end)"], parse_math=False)
        axis.set_label_text(title)
    axes.tick_params("x", labelrotation=90)
    return figure
