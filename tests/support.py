"""Helpers that several test files share."""

import os
import subprocess
import sys
import textwrap
from functools import partial

import numpy as np
import pytest

import kanopy as kp
from kanopy.bases import KernelBasis

# Every basis that Kanopy exports gets the contract tests.
FAMILIES = [kind for kind in map(partial(getattr, kp), kp.__all__) if isinstance(kind, type)]
BASES = {kind.__name__: kind() for kind in FAMILIES if issubclass(kind, KernelBasis)} | {
    "uneven-spline": kp.BSpline(knots=[-1, -0.7, -0.1, 0, 0.6, 1]),
    "trainable-relu": kp.ReLUBasis(trainable=True),
}
every_basis = pytest.mark.parametrize("basis", BASES.values(), ids=BASES)


def uniform(rows, columns, seed=0):
    return np.random.default_rng(seed).uniform(-1, 1, (rows, columns))


def rmse(model, x, y):
    return float(np.sqrt(np.mean((kp.predict(model, x) - np.reshape(y, (len(y), -1))) ** 2)))


def state_of(model):
    return {name: tensor.clone() for name, tensor in model.state_dict().items()}


def run_python(code, *args, **environment):
    """Run code in a new process, which must succeed."""
    command = [sys.executable, "-c", textwrap.dedent(code), *map(str, args)]
    done = subprocess.run(command, env=os.environ | environment, capture_output=True, text=True, timeout=240)
    assert done.returncode == 0, done.stderr
    return done
