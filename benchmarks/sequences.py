"""Language models and translators with KAN layers, each beside its linear twin, and a KAN-GPT's step beside peers."""

import argparse
import copy
import string
from pathlib import Path

import torch
from timing import Work, medians, print_header, print_row

import kanopy as kp

TRAINING_SECONDS = 56  # of each minute; the rest is for the preparation and the scores
FORMS = ["bspline", "linear"]
MODELS = {"language": ["gpt", "gru"], "translation": ["transformer", "attention", "seq2seq"]}


def language(folder: Path, models: list[str], forms: list[str], minutes: float) -> None:
    text = kp.text.read_text(folder / "shakespeare.txt")
    print_header("Shakespeare", ["Model", "Form", "Nats a character", "Parameters", "Seconds", "Epochs"])
    print_row(["7-gram", "", *kp.text.fit_text(text, "ngram").scores().values(), ""])
    for model in models:
        for form in forms:
            result = kp.text.fit_text(text, model, form, time_limit=TRAINING_SECONDS * minutes)
            print_row(
                [model, form, f"{result.loss:.3f}", *list(result.scores().values())[1:], len(result.history.grid) - 1]
            )


def translation(folder: Path, models: list[str], forms: list[str], minutes: float) -> None:
    train, validation, test = (
        kp.text.read_pairs(folder / f"multi30k.{part}.en", folder / f"multi30k.{part}.de")
        for part in ("train", "valid", "test")
    )
    sources, references = zip(*test, strict=True)
    print_header("Multi30k", ["Model", "Form", "Test BLEU", "Validation BLEU", "Parameters", "Seconds", "Epochs"])
    for model in models:
        for form in forms:
            result = kp.text.fit_translator(
                train, model, form, validation=validation, time_limit=TRAINING_SECONDS * minutes
            )
            score = kp.text.bleu(kp.text.translate(result.model, sources), references)
            print_row([model, form, score, *result.scores().values(), len(result.history.grid) - 1])


def gpt_step(model: kp.text.GPT, batch: int) -> Work:
    optimiser = torch.optim.AdamW(model.parameters(), 1e-5, fused=True)
    x, y = torch.randint(len(model.alphabet), (2, batch, model.context))

    def step() -> None:
        optimiser.zero_grad()
        torch.nn.functional.cross_entropy(model(x).flatten(0, 1), y.flatten()).backward()
        optimiser.step()

    return step


def steps() -> None:
    """The peers' fast layers are cubic, so all of these are."""
    from peers import cubic_peers

    print_header("A KAN-GPT's training step, ms", ["Width / hidden / intervals", "Kanopy", "Peer", "Which", "Speed-up"])
    for width, hidden, grid in (96, 64, 3), (128, 128, 5), (128, 512, 5):
        models = {"Kanopy": kp.text.GPT(string.printable[:65], width, hidden, basis=kp.BSpline(grid))}
        for name, layers in cubic_peers([width, hidden, width], grid).items():
            if name != "pykan":  # a hundred times slower
                models[name] = copy.deepcopy(models["Kanopy"])
                for block in models[name].blocks:
                    rows = torch.nn.Flatten(0, 1), copy.deepcopy(layers), torch.nn.Unflatten(0, (32, -1))
                    block.feed_forward = torch.nn.Sequential(*rows)
        times = medians({name: gpt_step(gpt, 32) for name, gpt in models.items()}, rounds=3)
        ours, best = times.pop("Kanopy"), min(times, key=times.get)
        print_row([f"{width} / {hidden} / {grid}", 1e3 * ours, 1e3 * times[best], best, f"{times[best] / ours:.2f}x"])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, nargs="?", help="a folder with text/; without it, only the step is timed")
    parser.add_argument("--models", nargs="+", choices=[*MODELS["language"], *MODELS["translation"]])
    parser.add_argument("--forms", nargs="+", default=FORMS, help="linear, or names of bases")
    parser.add_argument("--minutes", type=float, help="for each model; by default 10, and 15 for a translator")
    arguments = parser.parse_args()
    if arguments.data is None:
        steps()
    for job, minutes in (language, 10), (translation, 15):
        chosen = [name for name in MODELS[job.__name__] if name in (arguments.models or [name])]
        if arguments.data and chosen:
            job(arguments.data / "text", chosen, arguments.forms, arguments.minutes or minutes)
