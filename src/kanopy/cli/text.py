"""`kanopy text`."""

from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from kanopy.cli import options
from kanopy.cli.destinations import check_destinations
from kanopy.cli.results import Outputs, is_secondary_rank, report_score, report_training

Architecture = Literal["ngram", "rnn", "lstm", "gru", "gpt"]


@options.including(options.text_training)
def train(
    path: Annotated[Path, typer.Argument(metavar="FILE", help="Plain text.")],
    model: Annotated[Architecture, typer.Option(help="The architecture.")] = "gpt",
    kan: options.Kan = None,
    out: options.Out = None,
    json_path: options.JsonPath = None,
    epochs: Annotated[int | None, typer.Option(min=1, help="Default: 10, or fewer for a long text.")] = None,
    minutes: options.Minutes = None,
    context: Annotated[int | None, typer.Option(min=0, help="Characters to look back. Default: 64 (ngram: 6).")] = None,
    encoding: options.Encoding = "utf-8",
    **training: Any,
) -> None:
    """Train a model of the next character, and score it on the last tenth of the text."""
    check_destinations({"--out": out, "--json": json_path, "--checkpoint": training["checkpoint"]}, path)
    from kanopy import text

    result = text.fit_text(
        text.read_text(path, encoding),
        model,
        kan or "linear",
        context=context,
        epochs=epochs,
        time_limit=None if minutes is None else 60 * minutes,
        **training,
    )
    if is_secondary_rank():
        return
    with Outputs("interrupted" if result.loss is None else getattr(result.history, "status", "")) as outputs:
        saved = outputs.model(out, result.model)
        outputs.results(json_path, result.scores())
        if result.history:
            report_training(f"{model}, {kan or 'linear'}", result.scores(), result.history, "round")
        report_score("Validation loss {:.3f} nats a character, on the last tenth of the text", result.loss)
        print(saved)


def generate(
    model: options.ModelPath,
    prompt: Annotated[str, typer.Option(metavar="TEXT", help="What to go on from.")] = "",
    length: Annotated[int, typer.Option(min=0, help="Characters to add.")] = 500,
    temperature: Annotated[float, typer.Option(min=0, help="0 always takes the likeliest character.")] = 0.8,
    seed: Annotated[int | None, typer.Option(min=0, max=2**32, help="Default: another text each time.")] = None,
) -> None:
    """Print the prompt, and what a model writes after it."""
    from kanopy import serialization, text

    print(prompt + text.generate(serialization.load(model), prompt, length, temperature, seed))
