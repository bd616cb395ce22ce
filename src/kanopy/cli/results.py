"""How commands hand over what they made."""

import json
import os
from pathlib import Path
from typing import Any

import typer


def is_helper() -> bool:
    """Whether torchrun started this process beside another, which does the printing and writing."""
    return "MASTER_ADDR" in os.environ and int(os.environ.get("RANK", 0)) > 0


def report_score(template: str, score: float | None) -> None:
    print("The scoring was interrupted." if score is None else template.format(score))


def report_training(name: str, scores: dict[str, Any], history: Any, step: str) -> None:
    kept = f"kept {step} {history.kept_step} of {len(history.grid) - 1}"
    print(f"{name}, {scores['parameters']} parameters: {kept}, in {history.seconds:.0f} s")
    if history.kept_step == 0:
        print(f"No {step} did better than the untrained network; try more --epochs.")


def save_model(model: Any, out: Path | None) -> None:
    from kanopy import store

    if out is not None:
        store.save(model, out)
    print("Not saved; pass --out MODEL to keep it." if out is None else f"Saved to {out}", flush=True)


def save_json(results: dict[str, Any], path: Path | None) -> None:
    if path:
        path.write_text(json.dumps(results, indent=2) + "\n")


def save_report(page: str, path: Path) -> None:
    path.write_text(page, "utf-8")
    print(f"Report in {path}")


def exit_if_interrupted(status: str) -> None:
    if status == "interrupted":
        raise typer.Exit(130)
