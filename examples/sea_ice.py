"""Forecasts a daily series with a yearly cycle 30 days ahead, by a KAN GRU and by its linear twin, trained as long.

    python examples/sea_ice.py seaice.csv [--figure FILE] [--seed N]

The file has a column of dates and one of values, such as the NSIDC's Arctic sea ice extent.
"""

import argparse
from typing import Any

import numpy as np
import pandas as pd
import torch
from matplotlib.figure import Figure

import kanopy as kp

AHEAD = 30
LAGS = np.arange(36, -1, -3)  # the days before a forecast that the network reads
KAN, LINEAR = (8, kp.BSpline(3, degree=2)), (22, "linear")  # about 1,800 parameters each


class Forecaster(torch.nn.Module):
    def __init__(self, hidden: int, basis: Any) -> None:
        super().__init__()
        self.recurrent = kp.nn.KANGRU(4, hidden, basis=basis, batch_first=True)
        self.head = torch.nn.Linear(hidden, 1)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return self.head(self.recurrent(x)[1][-1])


def run(path: str, figure: str | None = None, epochs: int = 20, seed: int = 0) -> pd.Series:
    """Each method's RMSE on the last fifth of the days. The tenth before them chooses the epoch."""
    measured = pd.read_csv(path, index_col=0, parse_dates=True).iloc[:, 0].sort_index().asfreq("D")
    known = measured.ffill().to_numpy()  # interpolating a gap would look ahead
    days = np.flatnonzero(measured.notna())  # for which a forecast is made
    days = days[days >= 365 + AHEAD + LAGS[0]]
    train, validation, test = np.split(days, [len(days) * 7 // 10, len(days) * 8 // 10])

    # The network sees the departure from the training years' mean cycle, and predicts how that will change.
    angle = 2 * np.pi * np.arange(len(known)) / 365.2425
    waves = np.stack([wave(number * angle) for number in range(5) for wave in (np.cos, np.sin)], 1)
    departure = known - waves @ np.linalg.lstsq(waves[train], known[train])[0]
    unit = np.std(departure[train] - departure[train - AHEAD])

    def samples(days: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        past, today = days[:, None] - AHEAD - LAGS, departure[days - AHEAD]
        recent = (departure[past] - departure[past - 365]) / (3 * unit), (departure[past] - today[:, None]) / unit
        x = np.stack([*recent, np.sin(angle[past]), np.cos(angle[past])], 2)
        return x, (departure[days] - today) / unit

    usual = known[test] - departure[test] + departure[test - AHEAD]
    forecasts = {"persistence": known[test - AHEAD], "same day last year": known[test - 365], "usual change": usual}

    def forecast(name: str, form: tuple[int, Any], adam: kp.Adam) -> float:
        torch.manual_seed(seed)
        model = Forecaster(*form)
        history = kp.fit(model, *samples(train), validation=samples(validation), optimizer=adam, patience=10**6)
        forecasts[name] = usual + unit * kp.predict(model, samples(test)[0])[:, 0]
        return history.seconds

    seconds = forecast("KAN GRU", KAN, kp.Adam(epochs, 0.01))
    forecast("linear GRU", LINEAR, kp.Adam(lr=0.01, time_limit=seconds))

    errors = pd.DataFrame(forecasts, measured.index[test]).sub(known[test], axis=0)
    if figure:
        axes = Figure((9, 4), layout="constrained").subplots()
        axes.plot(errors[["same day last year", "KAN GRU"]], label=["same day last year", "KAN GRU"], linewidth=1)
        axes.set_ylabel(f"error {AHEAD} days ahead")
        axes.legend()
        axes.figure.savefig(figure)
    return errors.pow(2).mean().pow(0.5)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("path")
    parser.add_argument("--figure", default="sea_ice.png", help="where to draw the errors")
    parser.add_argument("--seed", type=int, default=0)
    print(run(**vars(parser.parse_args())).round(3).to_string())
