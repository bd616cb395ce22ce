"""scikit-learn estimators."""

from numbers import Integral
from typing import Any, Self

import numpy as np
import pandas as pd
import torch
from numpy.typing import NDArray
from scipy.special import softmax
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.utils import check_array, check_consistent_length, check_random_state, column_or_1d
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, check_non_negative, validate_data

from kanopy.arrays import Array, column_names, default_names
from kanopy.checks import whole_number
from kanopy.devices import float64_device
from kanopy.interrupts import deferred_interrupts
from kanopy.network import KAN, attribute, sample_rows
from kanopy.tables.frames import in_pandas
from kanopy.tabular.features.encoding import Features
from kanopy.tabular.features.learning import MAX_FEATURES, learn_features
from kanopy.tabular.networks.ensemble import split
from kanopy.tabular.networks.ensemble_training import Examples, Plan, train_ensemble
from kanopy.tabular.networks.single_network import single_network, train_single
from kanopy.training import find_device

MAX_OUTPUTS = 100
_SCORED_EDGES = 10**8  # rows times edges, for the importances


class KANEstimator(BaseEstimator):
    """The mean of several KANs, each of which stops training by rows that it has not seen.

    `X` is an array or a DataFrame of numbers, text, categories, truth values and dates, with or without empty cells.
    Settings left at None follow from its size. Ctrl-C ends a fit as usual, but leaves the best model so far.

    Args:
        hidden: nodes in each network's hidden layer. 0 gives a purely additive model.
        networks: how many to average. 1 gives a small, sparse network in the table's own units, to prune and name.
        grid: intervals on each input.
        steps: the most training steps of several networks.
        verbose: whether to draw a progress bar on standard error.
        device: where to train. The result is on the CPU.

    Attributes:
        network_: the model, as one `KAN` on `encode(X)`. An edited copy may be put in its place.
        networks_: the separate networks, whose mean it is.
        feature_importances_: for each column, its share of the scores that `attribute` gives.
    """

    def __init__(
        self,
        *,
        hidden: int | None = None,
        networks: int = 8,
        grid: int | None = None,
        steps: int | None = None,
        random_state: Any = None,
        verbose: bool = False,
        device: str = "cpu",
    ) -> None:
        self.hidden = hidden
        self.networks = networks
        self.grid = grid
        self.steps = steps
        self.random_state = random_state
        self.verbose = verbose
        self.device = device

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "network_")

    @property
    def networks_(self) -> list[KAN]:
        check_is_fitted(self)
        members, hidden = self._ensemble
        is_mean = members > 1 and self.network_.shape()[1:-1] == [members * hidden]
        is_whole = not (
            self.network_.is_edited or self.network_.columns or len(self.network_.layers[-1].basis.knots) > 1
        )
        return split(self.network_, members) if is_mean and is_whole else [self.network_]

    def encode(self, X: Any) -> pd.DataFrame:
        """The features that `network_` takes."""
        check_is_fitted(self)
        frame = self._frame(X, reset=False)
        return pd.DataFrame(self.features_.of(frame), frame.index, self.features_.names())

    def _frame(self, x: Any, reset: bool) -> pd.DataFrame:
        if not isinstance(x := in_pandas(x), pd.DataFrame):
            x = np.array(x, object) if isinstance(x, list) and np.asarray(x).dtype.kind == "U" else x
            array = validate_data(self, x, reset=reset, dtype=None, ensure_all_finite="allow-nan")
            return pd.DataFrame(array, copy=False)
        validate_data(self, x, reset=reset, skip_check_array=True)
        if x.empty:
            raise ValueError(f"X needs at least one row and one column, but has shape {x.shape}")
        return x

    def _training_rows(self, x: Any, y: Any, sample_weight: Any) -> tuple[pd.DataFrame, Array]:
        if y is None:
            raise ValueError(f"{type(self).__name__} requires y to be passed, but the target y is None")
        self.__dict__.pop("network_", None)  # a fit that fails must not leave an old network under new columns
        frame = self._frame(x, reset=True)
        if frame.shape[1] > MAX_FEATURES:
            raise ValueError(f"X has {frame.shape[1]} columns; the limit is {MAX_FEATURES}")
        weights = np.ones(len(frame)) if sample_weight is None else sample_weight
        weights = np.full(len(frame), weights) if np.isscalar(weights) else weights
        weights = check_array(weights, ensure_2d=False, dtype=np.float64, input_name="sample_weight")
        if weights.shape != (len(frame),):
            raise ValueError(f"sample_weight must have shape {(len(frame),)}, but has shape {weights.shape}")
        check_non_negative(weights, "sample_weight")
        if np.count_nonzero(weights) < 2:
            raise ValueError("fitting needs two rows with a weight above zero, but got 1 sample or none")
        return frame, weights

    @torch.inference_mode(False)
    @torch.autocast("cpu", enabled=False)
    def _fit(self, frame: pd.DataFrame, targets: NDArray[Any], weights: Array, outputs: int) -> tuple[KAN, bool]:
        """The network, on targets as `Examples` holds them, and whether Ctrl-C cut its training short."""
        members = whole_number("networks", self.networks, 1, 32)
        hidden, grid, steps = (
            None if getattr(self, name) is None else whole_number(name, getattr(self, name), *limits)
            for name, limits in {"hidden": (0, 256), "grid": (1, 256), "steps": (1,)}.items()
        )
        if outputs > MAX_OUTPUTS:
            raise ValueError(f"y has {outputs} classes or targets; the limit is {MAX_OUTPUTS}")
        device = find_device(self.device)
        seed = int(check_random_state(self.random_state).randint(2**31))
        if not (counted := weights > 0).all():
            frame, targets, weights = frame[counted], targets[counted], weights[counted]
        weights = weights / weights.mean()
        names = list(getattr(self, "feature_names_in_", default_names(frame.shape[1])))
        values = targets if targets.ndim == 2 else np.eye(outputs, dtype=bool)[:, int(outputs == 2) :][targets]
        self.features_, x = learn_features(frame, names, values, weights, seed, is_scaled=members > 1)
        examples = Examples(x, targets, weights, outputs)
        if members == 1:
            network, self._ensemble = single_network(examples, hidden, grid, seed), (1, 0)
            history = train_single(network.to(float64_device(device)), examples, seed, bool(self.verbose))
            is_interrupted = history.status == "interrupted"
        else:
            plan = Plan.for_table(examples, members, hidden, grid, steps)
            network, is_interrupted = train_ensemble(examples, plan, seed, bool(self.verbose), device)
            self._ensemble = members, plan.hidden
        network.cpu().input_names = self.features_.names()
        with deferred_interrupts() as signals:
            self.feature_importances_ = importances(network, x, self.features_.owners(), frame.shape[1])
        return network, is_interrupted or bool(signals)

    def _keep(self, network: KAN, is_interrupted: bool) -> Self:
        self.network_ = network
        if is_interrupted:
            raise KeyboardInterrupt  # a search over settings must stop too
        return self

    def _outputs(self, x: Any) -> Array:
        check_is_fitted(self)
        return self.features_.through(self.network_, self._frame(x, reset=False))

    def parts(self) -> tuple[KAN, dict[str, Any]]:
        """For `save`: the network, and all else as JSON."""
        check_is_fitted(self)
        settings = {
            name: int(setting) if isinstance(setting, Integral) else None for name, setting in self.get_params().items()
        }
        return self.network_, {
            "settings": settings | {"verbose": bool(self.verbose), "device": str(self.device)},
            "features": self.features_.as_json(),
            "has_names": hasattr(self, "feature_names_in_"),
            "ensemble": self._ensemble,
            "importances": self.feature_importances_.tolist(),
        }

    @classmethod
    def from_parts(cls, network: KAN, saved: dict[str, Any]) -> Self:
        self = cls(**saved["settings"])
        self.network_, self.features_ = network, Features.from_json(saved["features"])
        self._ensemble, self.feature_importances_ = tuple(saved["ensemble"]), np.array(saved["importances"])
        self.n_features_in_ = len(self.features_.sources)
        if saved["has_names"]:
            self.feature_names_in_ = np.array([source.name for source in self.features_.sources], object)
        return self


def importances(network: KAN, x: NDArray[Any], owners: list[int], columns: int) -> Array:
    """Each column's share of the scores. `owners` gives the column of each of the network's inputs."""
    rows = sample_rows(len(x), int(np.clip(_SCORED_EDGES // network.layers[0].edge_count, 2, 2000)))
    scores = np.bincount(owners, attribute(network, x[rows]).inputs, columns)
    return scores / (scores.sum() or 1)


def _target_names(y: Any) -> list[str] | None:
    name = getattr(y, "name", None)
    return column_names(y) or ([name] if isinstance(name, str) and name else None)


class KANRegressor(RegressorMixin, KANEstimator):
    __doc__ = KANEstimator.__doc__

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        frame, weights = self._training_rows(X, y, sample_weight)
        values = check_array(y, ensure_2d=False, dtype=np.float64, input_name="y")
        check_consistent_length(frame, values)
        columns, self._is_flat = values.reshape(len(values), -1), values.ndim == 1
        mean = np.average(columns, 0, weights)
        unit = np.abs(columns - mean).max(0).clip(1e-300)  # or the squares could overflow
        deviation = unit * np.sqrt(np.average(((columns - mean) / unit) ** 2, 0, weights))
        network, is_interrupted = self._fit(
            frame, (columns - mean) / np.where(deviation, deviation, 1), weights, len(mean)
        )
        network.output_shift.mul_(torch.from_numpy(deviation)).add_(torch.from_numpy(mean))
        network.output_scale.mul_(torch.from_numpy(deviation))
        self.target_names_ = network.output_names = _target_names(y)
        return self._keep(network, is_interrupted)

    def predict(self, X: Any) -> Array:
        outputs = self._outputs(X)
        return outputs[:, 0] if self._is_flat else outputs

    def parts(self) -> tuple[KAN, dict[str, Any]]:
        network, saved = super().parts()
        return network, saved | {"targets": self.target_names_, "is_flat": self._is_flat}

    @classmethod
    def from_parts(cls, network: KAN, saved: dict[str, Any]) -> Self:
        self = super().from_parts(network, saved)
        self.target_names_, self._is_flat = saved["targets"], saved["is_flat"]
        return self


class KANClassifier(ClassifierMixin, KANEstimator):
    __doc__ = KANEstimator.__doc__

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        frame, weights = self._training_rows(X, y, sample_weight)
        labels = column_or_1d(y, warn=True)
        check_consistent_length(frame, labels)
        if len(missing := np.flatnonzero(pd.isna(labels))):
            raise ValueError(f"y has NaN or no label in row {missing[0]}")
        check_classification_targets(labels)
        self.classes_, numbers = np.unique(labels, return_inverse=True)
        network, is_interrupted = self._fit(frame, numbers, weights, len(self.classes_))
        self.target_names_, network.output_names = _target_names(y), list(map(str, self.classes_))
        return self._keep(network, is_interrupted)

    def predict_proba(self, X: Any) -> Array:
        return softmax(self._outputs(X), axis=1)

    def predict(self, X: Any) -> NDArray[Any]:
        likeliest = self._outputs(X).argmax(1)
        return self.classes_[likeliest]

    def parts(self) -> tuple[KAN, dict[str, Any]]:
        network, saved = super().parts()
        if (
            not all(isinstance(label, str | int | float) for label in self.classes_.tolist())
            or self.classes_.dtype.kind == "M"
        ):
            raise TypeError(f"only classes that are text or numbers can be saved, but one is {self.classes_[0]!r}")
        classes = {"classes": self.classes_.tolist(), "are_objects": self.classes_.dtype == object}
        return network, saved | classes | {"targets": self.target_names_}

    @classmethod
    def from_parts(cls, network: KAN, saved: dict[str, Any]) -> Self:
        self = super().from_parts(network, saved)
        self.classes_ = np.array(saved["classes"], object if saved["are_objects"] else None)
        self.target_names_ = saved["targets"]
        return self
