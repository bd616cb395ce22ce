"""Each case runs in a process of its own, where nothing else moves the peak."""

import sys

import pytest
from support import run_python

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")

PRELUDE = """
import re, torch, kanopy as kp

def megabytes(field):
    return int(re.search(field + r":\\s+(\\d+)", open("/proc/self/status").read())[1]) / 1024

def fitted(x):
    model = kp.KAN([2, 2, 1], seed=0)
    kp.fit(model, x, x[:, 0].sin() + x[:, 1], optimizer=kp.LevenbergMarquardt(1))
    return model
"""


def test_naming_an_edge_after_two_million_rows_takes_little_memory():
    code = """
x = torch.rand(2_000_000, 2)
kp.fix_symbolic(fitted(x[:20_000]), x[:20_000], (0, 0, 0), "sin")
before = megabytes("VmHWM")
kp.fix_symbolic(fitted(x), x, (0, 0, 0), "sin")
print(megabytes("VmHWM") - before)
"""
    assert float(run_python(PRELUDE + code).stdout) < 150  # the Jacobian of all rows would take 900


def test_ten_folds_leave_nothing_behind():
    code = """
import gc
for fold in range(10):
    fitted(torch.rand(20_000, 2))
    gc.collect()
    print(sum(each.nbytes for each in gc.get_objects() if type(each) is torch.Tensor))
"""
    held = list(map(int, run_python(PRELUDE + code).stdout.split()))
    assert held[-1] == held[1]
