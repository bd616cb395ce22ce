"""`kanopy translate`."""

import sys
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from kanopy.cli import options
from kanopy.cli.destinations import check_destinations
from kanopy.cli.results import Outputs, is_secondary_rank, report_score, report_training

Architecture = Literal["seq2seq", "attention", "transformer"]


@options.including(options.text_training)
def train(
    source: Annotated[Path, typer.Argument(metavar="SOURCE", help="A sentence on each line.")],
    target: Annotated[Path, typer.Argument(metavar="TARGET", help="Their translations, line by line.")],
    model: Annotated[Architecture, typer.Option(help="The architecture.")] = "transformer",
    kan: options.Kan = None,
    out: options.Out = None,
    json_path: options.JsonPath = None,
    validation: Annotated[
        tuple[Path, Path] | None,
        typer.Option(metavar="SOURCE TARGET", help="To choose the weights. Default: a twentieth."),
    ] = None,
    epochs: Annotated[int | None, typer.Option(min=1, help="Default: 10, or more for a small corpus.")] = None,
    minutes: options.Minutes = None,
    encoding: options.Encoding = "utf-8",
    **training: Any,
) -> None:
    """Train a translator, and score it by BLEU on pairs that are held out."""
    check_destinations(
        {"--out": out, "--json": json_path, "--checkpoint": training["checkpoint"]}, source, target, *(validation or ())
    )
    from kanopy import text

    result = text.fit_translator(
        text.read_pairs(source, target, encoding),
        model,
        kan or "linear",
        validation=validation and text.read_pairs(*validation, encoding),
        epochs=epochs,
        time_limit=None if minutes is None else 60 * minutes,
        **training,
    )
    if is_secondary_rank():
        return
    with Outputs("interrupted" if result.bleu is None else result.history.status) as outputs:
        saved = outputs.model(out, result.model)
        outputs.results(json_path, result.scores())
        sys.stdout.writelines(f"{note}\n" for note in result.notes)
        report_training(f"{model}, {kan or 'linear'}", result.scores(), result.history, "round")
        report_score(f"Test BLEU {{:.1f}}, on {len(result.test_pairs)} held-out pairs", result.bleu)
        print(saved)


def run(
    model: options.ModelPath,
    path: Annotated[Path, typer.Argument(metavar="FILE", help="A sentence on each line.")],
    reference: Annotated[Path | None, typer.Option(metavar="FILE", help="True translations, for BLEU.")] = None,
    beam: Annotated[int, typer.Option(min=1, help="Translations to follow at once.")] = 5,
    attention: Annotated[Path | None, typer.Option(metavar="PICTURE", help="A PNG, SVG or PDF to draw it in.")] = None,
    line: Annotated[int | None, typer.Option(min=1, help="The one to draw. Default: the first with text.")] = None,
    encoding: options.Encoding = "utf-8",
) -> None:
    """Print a translation for each line."""
    check_destinations({"--attention": attention}, path, reference, model=model, kind="figure")
    if (line or attention) and (not attention or attention.suffix.lower() not in (".png", ".svg", ".pdf")):
        raise ValueError("to draw a line, --attention must name a .png, .svg or .pdf file")
    from kanopy import serialization, text

    translator, sentences = serialization.load(model), text.read_lines(path, encoding)
    pairs = text.paired(sentences, text.read_lines(reference, encoding), path, reference) if reference else []
    line = line or next((number for number, sentence in enumerate(sentences, 1) if sentence.strip()), 1)
    if attention and line > len(sentences):
        raise ValueError(f"cannot draw line {line}, as {path} has {len(sentences)}")
    translations = text.translate(translator, sentences, beam)
    sys.stdout.writelines(f"{translation}\n" for translation in translations)
    if unknown := translator.vocabulary.unknown_characters(sentences):
        print(f"kanopy: the model has never seen the characters {unknown[:20]!r}, and guessed", file=sys.stderr)
    if reference:
        print(f"BLEU {text.bleu(translations[: len(pairs)], [truth for _, truth in pairs]):.1f}", file=sys.stderr)
    if attention:
        with Outputs() as outputs:
            outputs.figure(attention, text.plot_attention(translator, sentences[line - 1], beam))
