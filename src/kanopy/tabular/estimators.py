"""scikit-learn estimators."""

from typing import Any, Self

import numpy as np
import pandas as pd
import torch
from numpy.typing import NDArray
from scipy.special import softmax
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.utils import check_array, check_consistent_length, check_random_state, column_or_1d
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import _check_sample_weight, check_is_fitted, validate_data

from kanopy.checks import whole_number
from kanopy.network import attribute
from kanopy.tabular.committee import Committee, quantile_knots
from kanopy.tabular.committee_training import Examples, Plan, train
from kanopy.tabular.features import Array, Features
from kanopy.training import predict

MAX_FEATURES, MAX_OUTPUTS = 5000, 100
_ROWS_AT_ONCE = 50_000
_SURVEY_ROWS = 20_000
_SCORED_EDGES = 10**8  # rows times edges, for the importances


class _KANEstimator(BaseEstimator):
    """The mean of several KANs, each of which stops training by rows that it has not seen.

    Args:
        hidden: nodes in each network's hidden layer. 0 gives a purely additive model.
        networks: how many to average.
        grid: intervals on each input. By default it follows from the size of the table.
        steps: the most training steps; likewise.

    Attributes:
        network_: the mean, as one `KAN` on the encoded features.
        feature_importances_: for each column, its share of the scores that `attribute` gives.
    """

    def __init__(
        self,
        hidden: int = 16,
        networks: int = 8,
        grid: int | None = None,
        steps: int | None = None,
        random_state: Any = None,
    ) -> None:
        self.hidden, self.networks, self.grid, self.steps, self.random_state = (
            hidden,
            networks,
            grid,
            steps,
            random_state,
        )

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags

    def _frame(self, x: Any, reset: bool) -> pd.DataFrame:
        if not isinstance(x, pd.DataFrame):
            return pd.DataFrame(
                validate_data(self, x, reset=reset, dtype=None, ensure_all_finite="allow-nan"), copy=False
            )
        validate_data(self, x, reset=reset, skip_check_array=True)
        if x.empty:
            raise ValueError(f"X needs at least one row and one column, but has shape {x.shape}")
        return x

    def _check_given(self, y: Any) -> None:
        if y is None:
            raise ValueError(f"{type(self).__name__} requires y to be passed, but the target y is None")

    def _weights(self, frame: pd.DataFrame, y: Any, sample_weight: Any) -> Array:
        check_consistent_length(frame, y)
        weights = _check_sample_weight(sample_weight, np.empty((len(frame), 1)), ensure_non_negative=True)
        if np.count_nonzero(weights) < 2:
            raise ValueError("fitting needs two rows with a weight above zero, but got 1 sample or none")
        return weights

    def _fit(self, frame: pd.DataFrame, targets: NDArray[Any], weights: Array, outputs: int) -> None:
        sizes = whole_number("networks", self.networks, 1, 32), whole_number("hidden", self.hidden, 0, 256)
        grid = None if self.grid is None else whole_number("grid", self.grid, 1, 256)
        steps = None if self.steps is None else whole_number("steps", self.steps)
        if outputs > MAX_OUTPUTS:
            raise ValueError(f"y has {outputs} classes or targets; the limit is {MAX_OUTPUTS}")
        seed, counted = int(check_random_state(self.random_state).randint(2**31)), weights > 0
        frame, targets, weights = frame[counted], targets[counted], weights[counted]
        generator, torch_generator = np.random.default_rng(seed), torch.Generator().manual_seed(seed)
        features = Features(frame, generator)
        if len(features.sources) > MAX_FEATURES:
            raise ValueError(
                f"X makes {len(features.sources)} features, with its categories; the limit is {MAX_FEATURES}"
            )
        x = np.concatenate([features(chunk).astype(np.float32) for chunk in _chunks(frame)])
        survey = x[generator.permutation(len(x))[:_SURVEY_ROWS]]
        plan = Plan.for_table(len(x), len(features.sources), *sizes, grid, steps)
        committee = Committee(quantile_knots(survey, plan.grid), *sizes, outputs, torch_generator)
        examples = Examples(
            torch.from_numpy(x), torch.from_numpy(targets), torch.tensor(weights / weights.mean()).float()
        )
        with torch.enable_grad():
            self.network_, self._features = train(committee, examples, plan, torch_generator).merged(), features
        rows = int(np.clip(_SCORED_EDGES // self.network_.layers[0].edge_count, 2, 2000))
        scores = np.bincount(features.sources, attribute(self.network_, survey[:rows]).inputs, frame.shape[1])
        self.feature_importances_ = scores / (scores.sum() or 1)

    def _outputs(self, x: Any) -> Array:
        check_is_fitted(self, "network_")
        chunks = _chunks(self._frame(x, reset=False))
        return np.concatenate([predict(self.network_, self._features(each)) for each in chunks])


def _chunks(frame: pd.DataFrame) -> list[pd.DataFrame]:
    return [frame.iloc[start : start + _ROWS_AT_ONCE] for start in range(0, len(frame), _ROWS_AT_ONCE)]


class KANRegressor(RegressorMixin, _KANEstimator):
    __doc__ = _KANEstimator.__doc__

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        self._check_given(y)
        frame, values = self._frame(X, reset=True), check_array(y, ensure_2d=False, dtype=np.float64, input_name="y")
        weights, columns = self._weights(frame, values, sample_weight), values.reshape(len(values), -1)
        mean = np.average(columns, 0, weights)
        deviation = np.sqrt(np.average((columns - mean) ** 2, 0, weights))
        self._fit(frame, ((columns - mean) / np.where(deviation, deviation, 1)).astype(np.float32), weights, len(mean))
        self.network_.output_shift.copy_(torch.from_numpy(mean))
        self.network_.output_scale.copy_(torch.from_numpy(deviation))
        self._row_shape = values.shape[1:]
        return self

    def predict(self, X: Any) -> Array:
        return self._outputs(X).reshape(-1, *self._row_shape)


class KANClassifier(ClassifierMixin, _KANEstimator):
    __doc__ = _KANEstimator.__doc__

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        self._check_given(y)
        frame, labels = self._frame(X, reset=True), column_or_1d(y, warn=True)
        if len(missing := np.flatnonzero(pd.isna(labels))):
            raise ValueError(f"y has NaN or no label in row {missing[0]}")
        check_classification_targets(labels)
        classes, numbers = np.unique(labels, return_inverse=True)
        self._fit(frame, numbers, self._weights(frame, labels, sample_weight), len(classes))
        self.classes_ = classes
        return self

    def predict_proba(self, X: Any) -> Array:
        return softmax(self._outputs(X), axis=1)

    def predict(self, X: Any) -> NDArray[Any]:
        likeliest = self._outputs(X).argmax(1)
        return self.classes_[likeliest]
