"""Naming every edge, by the whole model's error after a refit."""

import copy
import math
from collections.abc import Iterable
from typing import Any, NamedTuple

from torch import Tensor

from kanopy.arrays import as_tensor
from kanopy.devices import float64_device
from kanopy.functions import Function, find_functions
from kanopy.network import (
    KAN,
    EditedLayer,
    LayerParts,
    Named,
    Place,
    checked_rows,
    node_values,
    sample_rows,
    with_edges,
)
from kanopy.symbolic.matching import Match
from kanopy.symbolic.naming import ranked_matches
from kanopy.training import fit, predict

_ROWS = 1000  # for trials
_TRIAL_STEPS = 12
_CANDIDATES = 3  # for an edge, while others are still curves that can make up for a wrong one
_ALTERNATIVES = 5  # once all are named
_MAX_ROUNDS, _MAX_SWAPS = 12, 80
_COMPLEXITY_PENALTY = 0.03  # of a unit of size, in the logarithm of the error


class _Trial(NamedTuple):
    cost: float
    model: KAN


def auto_symbolic(model: KAN, x: Any, y: Any = None, functions: Iterable[Any] | None = None) -> KAN:
    """A copy with a name on every learned curve that is not frozen, trained on (x, y). Prune first: it helps most.

    Args:
        y: the targets, as for `fit`. By default, the model's own outputs.
        functions: as in `suggest_symbolic`.
    """
    rows, library = checked_rows(model, x, 2), find_functions(functions)
    targets = as_tensor("y", predict(model, rows) if y is None else y)
    start = copy.deepcopy(model).to(float64_device(model.input_shift.device)).double()
    _train(start, rows, targets, 1)  # fit names any fault in the data here, so a later refusal is a trial's own
    search = _Search(rows, targets, library)
    named = search.swap(search.name_all(start)).model
    fit(named, rows, targets, adapt=False, progress=False)
    return named.to(model.input_shift.dtype).to(model.input_shift.device)


def _train(model: KAN, x: Tensor, y: Tensor, steps: int) -> float:
    history = fit(model, x, y, adapt=False, progress=False, callback=lambda so_far: len(so_far.train_loss) > steps)
    return history.train_loss[-1]


def _curves(model: KAN) -> list[Place]:
    return [
        Place(index, (i, j))
        for index, parts in enumerate(map(LayerParts.of, model.layers))
        for i, j in parts.present().nonzero().tolist()
        if (i, j) not in parts.special
    ]


class _Search:
    def __init__(self, x: Tensor, y: Tensor, functions: list[Function]) -> None:
        sample = sample_rows(len(x), _ROWS)
        self._x, self._sample, self._functions = x, (x[sample], y[sample]), functions
        self._choices: dict[Place, list[Function]] = {}  # for each edge named here, the functions that fitted its curve

    def _matches(self, model: KAN, places: list[Place], functions: list[Function] | None = None) -> list[list[Match]]:
        nodes = node_values(model, self._x)
        return [
            ranked_matches(model, place, nodes[place.layer].of(place.pair[0]), functions or self._functions)
            for place in places
        ]

    def _refit(self, model: KAN, matches: dict[Place, Match]) -> _Trial:
        model = with_edges(model, {place: Named(*match[:2]) for place, match in matches.items()})
        try:
            loss = _train(model, *self._sample, _TRIAL_STEPS)
            node_values(model, self._x)
        except ValueError:  # a later edge has left its domain
            return _Trial(math.inf, model)
        edited = (layer.named.functions.values() for layer in model.layers if isinstance(layer, EditedLayer))
        size = sum(function.size for functions in edited for function in functions)
        error = math.sqrt(loss + 1e-26 * model.output_scale.square().mean().item() + 1e-300)
        return _Trial(math.log(error) + _COMPLEXITY_PENALTY * size, model)

    def name_all(self, model: KAN) -> _Trial:
        """The clearest edges go first, and the curves that are left adapt to each choice."""
        best, places = self._refit(model, {}), _curves(model)
        at_once = -(-len(places) // _MAX_ROUNDS)
        errors = [matches[0].error if matches else math.inf for matches in self._matches(model, places)]
        places = [place for _, place in sorted(zip(errors, places, strict=True))]
        while places:
            chosen, places = places[:at_once], places[at_once:]
            options = dict(zip(chosen, self._matches(model, chosen), strict=True))
            self._choices |= {place: [match.function for match in found] for place, found in options.items()}
            trials: list[_Trial] = []
            for rank in range(min(map(len, options.values()))):
                trials.append(self._refit(model, {place: found[rank] for place, found in options.items()}))
                # The order of the matches already weighs simplicity, so a later one must do clearly better.
                best = min(trials, key=lambda trial: trial.cost + 0.3 * (trial is not trials[0]))
                if math.isfinite(best.cost) and (at_once > 1 or len(trials) >= _CANDIDATES):
                    break
            if not trials or not math.isfinite(best.cost):
                raise ValueError("none of the functions keeps the model finite on x; allow one more, such as 'x'")
            model = best.model
        return best

    def swap(self, best: _Trial) -> _Trial:
        """Try other names, one edge at a time, until none helps."""
        swaps, is_improved = 0, True
        while is_improved:
            is_improved = False
            for place, choices in self._choices.items():
                present = best.model.layers[place.layer].named.functions[place.pair]
                simpler = [choice for choice in choices if choice.size < min(present.size, 2)]
                others = [
                    choice for choice in dict.fromkeys([*simpler, *choices[:_ALTERNATIVES]]) if choice is not present
                ]
                start, best = best.model, self._refit(best.model, {})  # a rival must not win by its extra steps
                for match in self._matches(start, [place], others)[0] if others else ():
                    if (swaps := swaps + 1) > _MAX_SWAPS:
                        return best
                    trial = self._refit(start, {place: match})
                    if trial.cost < best.cost - _COMPLEXITY_PENALTY / 3:
                        best, is_improved = trial, True
        return best
