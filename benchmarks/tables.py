"""The estimators against gradient boosting, an explainable boosting machine and an MLP, all at their defaults."""

import argparse
import ctypes
import time
import warnings
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from interpret.glassbox import ExplainableBoostingClassifier, ExplainableBoostingRegressor
from resources import peak_megabytes
from sklearn import datasets
from sklearn.compose import TransformedTargetRegressor, make_column_selector, make_column_transformer
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor
from sklearn.impute import SimpleImputer
from sklearn.metrics import log_loss, root_mean_squared_error
from sklearn.model_selection import train_test_split
from sklearn.neural_network import MLPClassifier, MLPRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from timing import best_case_clock, print_header, print_row

import kanopy as kp

TARGETS = {"concrete": "strength", "energy": "heating_load", "power-plant": "power", "housing": "median_house_value"}
MODELS = ["Kanopy", "Boosting", "EBM", "MLP"]


def build(name: str, has_classes: bool, seed: int) -> Any:
    kind = {
        "Kanopy": (kp.KANRegressor, kp.KANClassifier),
        "Boosting": (HistGradientBoostingRegressor, HistGradientBoostingClassifier),
        "EBM": (ExplainableBoostingRegressor, ExplainableBoostingClassifier),
        "MLP": (MLPRegressor, MLPClassifier),
    }[name][has_classes]
    model = kind(random_state=seed)
    if name == "EBM":
        return model.set_params(n_jobs=1)
    if name != "MLP":
        return model
    columns = make_column_transformer(
        (OneHotEncoder(handle_unknown="ignore"), make_column_selector(dtype_include="category")),
        remainder=make_pipeline(SimpleImputer(), StandardScaler()),
    )
    return make_pipeline(
        columns, model if has_classes else TransformedTargetRegressor(model, transformer=StandardScaler())
    )


def read(path: Path, target: str) -> tuple[pd.DataFrame, pd.Series]:
    table = pd.read_csv(path)
    y = table.pop(target)
    return table.astype(dict.fromkeys(table.select_dtypes(exclude="number"), "category")), y


def seconds_to_fit(name: str, model: Any, x: Any, y: Any) -> float:
    clock = best_case_clock if name == "EBM" else time.perf_counter
    start = clock()
    model.fit(x, y)
    return clock() - start


def compare(title: str, tables: dict[str, Any], has_classes: bool, names: list[str], splits: int) -> None:
    print_header(title, ["Table", *names, "First over second", *(f"{name}, s" for name in names)])
    ratios = []
    for table, (x, y) in tables.items():
        results = np.zeros((len(names), 2))
        for seed in range(splits):
            train_x, test_x, train_y, test_y = train_test_split(x, y, test_size=0.2, random_state=seed)
            for result, name in zip(results, names, strict=True):
                model = build(name, has_classes, seed)
                result[1] += seconds_to_fit(name, model, train_x, train_y) / splits
                if has_classes:
                    result[0] += log_loss(test_y, model.predict_proba(test_x), labels=model.classes_) / splits
                else:
                    result[0] += root_mean_squared_error(test_y, model.predict(test_x)) / splits
        ratios.append(results[0, 0] / results[:2, 0][-1])
        print_row([table, *results[:, 0], ratios[-1], *results[:, 1]])
    print(f"\nThe geometric mean of the first over the second is {np.exp(np.mean(np.log(ratios))):.3f}.")


def scale(names: list[str]) -> None:
    print_header("Friedman's first function", ["Rows x columns", "Model", "RMSE", "Fit, s", "Fit, MB", "Predict, s"])
    for rows, columns in (1_000_000, 20), (2000, 1000):
        (x, y), (fresh_x, fresh_y) = (datasets.make_friedman1(rows, columns, noise=1, random_state=n) for n in (1, 2))
        for name in (name for name in MODELS[:2] if name in names):
            ctypes.CDLL(None).malloc_trim(0)  # or a fit would reuse, unseen, what the last one freed
            model, start = build(name, False, 0), time.perf_counter()
            memory = peak_megabytes(lambda model=model, x=x, y=y: model.fit(x, y))
            fitted = time.perf_counter()
            error = root_mean_squared_error(fresh_y, model.predict(fresh_x))
            print_row([f"{rows} x {columns}", name, error, fitted - start, memory, time.perf_counter() - fitted])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help=f"a folder with tables/NAME.csv for penguins, {', '.join(TARGETS)}")
    parser.add_argument("--splits", type=int, default=5)
    parser.add_argument("--models", nargs="+", choices=MODELS, default=MODELS, help="the EBM takes four hours")
    parser.add_argument("--tables", nargs="+", help="only these; scale is the two made-up large ones")
    arguments = parser.parse_args()
    folder, names = arguments.data / "tables", arguments.models
    warnings.simplefilter("ignore")
    classes = {"penguins": read(folder / "penguins.csv", "species")} | {
        name: getattr(datasets, f"load_{name}")(return_X_y=True, as_frame=True)
        for name in ("breast_cancer", "wine", "digits")
    }
    kp.KANClassifier(steps=5).fit(*classes["wine"])  # loads the kernels
    if "scale" in (arguments.tables or ["scale"]):
        scale(names)
    values = {name: read(folder / f"{name}.csv", target) for name, target in TARGETS.items()}
    for title, tables in ("Test RMSE", values), ("Test log loss", classes):
        if chosen := {name: table for name, table in tables.items() if name in (arguments.tables or tables)}:
            compare(title, chosen, tables is classes, names, arguments.splits)
