"""What the training of every text model shares."""

from collections.abc import Callable

from kanopy.checks import whole_number


def chosen_sizes(width: int | None, layers: int | None, usual: tuple[int, int]) -> tuple[int, int]:
    width, layers = usual[0] if width is None else width, usual[1] if layers is None else layers
    return whole_number("width", width), whole_number("layers", layers)


def rounds_for(epochs: int, rounds_an_epoch: float) -> int:
    return max(round(whole_number("epochs", epochs) * rounds_an_epoch), 1)


def unless_interrupted(score: Callable[[], float]) -> float | None:
    """Scoring can take minutes, and Ctrl-C must not cost the model that was trained."""
    try:
        return score()
    except KeyboardInterrupt:
        return None
