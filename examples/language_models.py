"""From an n-gram to KAN-GPT, along the survey by Abramov, Gushchin and Sirenka (2024).

python examples/language_models.py [FILE]

Without a file, the text is the start of Python's own help topics.
"""

import sys
from pathlib import Path
from pydoc_data.topics import topics

from matplotlib.figure import Figure

import kanopy as kp

HELP = "".join(topics.values())[:200_000]


def run(figure: str = "language_models.png", text: str = HELP, width: int = 64, epochs: int = 3) -> dict[str, float]:
    """Nats a character, on the last tenth of the text."""
    losses = {f"{context + 1}-gram": kp.text.fit_text(text, "ngram", context=context).loss for context in (0, 1, 4)}
    for model in "rnn", "lstm", "gru", "gpt":
        for form, basis in {"linear": "linear", "KAN": "bspline"}.items():
            result = kp.text.fit_text(text, model, basis, width=width, layers=1, context=32, epochs=epochs)
            losses[f"{model}, {form}"] = result.loss
    axes = Figure(layout="constrained").subplots()
    axes.barh(list(losses), list(losses.values()))
    axes.set(xlabel="nats a character")
    axes.invert_yaxis()
    axes.figure.savefig(figure)
    return losses


if __name__ == "__main__":
    for name, loss in run(text=kp.text.read_text(Path(sys.argv[1])) if sys.argv[1:] else HELP).items():
        print(f"{name}: {loss:.2f}")
