"""The list of commands. Each imports what it needs when it runs, so that `--help` is quick."""

import atexit
import gc
import io
import sys
from typing import Annotated

import typer

from kanopy.cli import demo, equations, export, images, tables, text, translate
from kanopy.interrupts import terminations_as_interrupts

app = typer.Typer(
    help="Fit Kolmogorov-Arnold networks to data.",
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
_ON_TABLES = tables.fit, tables.predict, tables.report, tables.formula
for command in demo.demo, *_ON_TABLES, equations.solve, images.images, export.export:
    app.command(short_help=command.__doc__)(command)  # or the list of commands would cut it short
for name, summary, (train, use) in (
    ("text", "Train a language model on a text, and generate more.", (text.train, text.generate)),
    ("translate", "Train a translator on pairs of sentences, and run it.", (translate.train, translate.run)),
):
    app.add_typer(group := typer.Typer(help=summary, no_args_is_help=True, rich_markup_mode=None), name=name)
    group.command(short_help=train.__doc__)(train)
    group.command(short_help=use.__doc__)(use)


def _print_version(is_asked: bool) -> None:
    if is_asked:
        from importlib.metadata import version

        print("kanopy", version("kanopy"))
        raise typer.Exit


@app.callback()
def _options(
    _: Annotated[bool, typer.Option("--version", callback=_print_version, help="Show the version and exit.")] = False,
) -> None:
    pass


def _skip_last_collection() -> None:
    if not {"triton", "onnx"} & set(sys.modules):  # their bindings would list every object that is left
        gc.freeze()


def main() -> None:
    """Bad input ends in one line on standard error and a non-zero exit."""
    # The libraries bring many objects that never die. Searching them for garbage costs a second a command.
    gc.set_threshold(2000, 20, 100)
    atexit.register(_skip_last_collection)
    if isinstance(sys.stdout, io.TextIOWrapper):  # the locale's own encoding may lack the characters of users' text
        sys.stdout.reconfigure(encoding="utf-8", errors="surrogateescape")
    try:
        with terminations_as_interrupts():
            app(prog_name="kanopy")
    except (OSError, ValueError) as error:
        message = f"{error.filename}: {error.strerror}" if isinstance(error, OSError) and error.filename else str(error)
        sys.exit(f"kanopy: {message}")
