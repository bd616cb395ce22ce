"""Interleaved timing, and tables of results."""

import os
import statistics
import time
from collections.abc import Callable, Iterable, Sequence

import torch

Work = Callable[[], object]


def medians(candidates: dict[str, Work], rounds: int = 7, seconds_a_turn: float = 0.06) -> dict[str, float]:
    """Median seconds a call. The candidates take turns, so that a busy spell of the machine hits them all."""
    samples: dict[str, list[float]] = {name: [] for name in candidates}
    for work in candidates.values():
        for _ in range(3):
            work()
    for _ in range(rounds):
        for name, work in candidates.items():
            turn, deadline = [], time.perf_counter() + seconds_a_turn
            while len(turn) < 2 or time.perf_counter() < deadline:
                start = time.perf_counter()
                work()
                turn.append(time.perf_counter() - start)
            samples[name].append(statistics.median(turn))
    return {name: statistics.median(times) for name, times in samples.items()}


def best_case_clock() -> float:
    """For a slow peer on one thread: processor time over the number of cores, the best that all of them could do."""
    return time.process_time() / (os.cpu_count() or 1)


def training_step(model: torch.nn.Module, x: torch.Tensor) -> Work:
    """Forward, squared error, backward and a fused Adam update."""
    optimiser = torch.optim.Adam(
        [weights for weights in model.parameters() if weights.requires_grad], lr=1e-5, fused=True
    )
    target = torch.randn_like(model(x))

    def step() -> None:
        optimiser.zero_grad()
        torch.nn.functional.mse_loss(model(x), target).backward()
        optimiser.step()

    return step


def inference(model: torch.nn.Module, x: torch.Tensor) -> Work:
    def step() -> None:
        with torch.no_grad():
            model(x)

    return step


def print_header(title: str, columns: Sequence[str]) -> None:
    print(f"\n### {title}\n\n| {' | '.join(columns)} |\n|---|{'--:|' * (len(columns) - 1)}", flush=True)


def print_row(cells: Iterable[object]) -> None:
    def text(cell: object) -> str:
        if not isinstance(cell, float):
            return str(cell)
        return f"{cell:.0f}" if cell >= 1000 else f"{cell:.3g}"

    print(f"| {' | '.join(map(text, cells))} |", flush=True)
