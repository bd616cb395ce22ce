"""Exported models against their originals, in float32: the largest difference, and the time for a row."""

import ctypes
import subprocess
import tempfile
from pathlib import Path

import numpy as np
import onnxruntime
import torch
from sklearn.datasets import make_friedman1
from timing import Work, medians, print_header, print_row

import kanopy as kp

LOOP = """
void predict_all(const float *x, float *y, long rows)
{
    void (*volatile predict)(const float *, float *) = kanopy_predict; /* a real call for each row */
    for (long row = 0; row < rows; row++)
        predict(x + row * kanopy_input_count, y + row * kanopy_output_count);
}
"""


def in_c(model: object, x: np.ndarray, folder: Path) -> Work:
    outputs = kp.export(model, source := folder / "model.c", dtype="float32").outputs
    source.write_text(source.read_text() + LOOP)
    subprocess.run(["cc", "-std=c99", "-O2", "-shared", "-fPIC", source, "-o", folder / "model.so", "-lm"], check=True)
    function, y = ctypes.CDLL(folder / "model.so").predict_all, np.empty((len(x), len(outputs)), np.float32)

    def run() -> np.ndarray:
        function(ctypes.c_void_p(x.ctypes.data), ctypes.c_void_p(y.ctypes.data), ctypes.c_long(len(x)))
        return y

    return run


def in_onnx(model: object, x: np.ndarray, folder: Path) -> Work:
    kp.export(model, folder / "model.onnx", dtype="float32")
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = torch.get_num_threads()
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")  # or they would slow the others' turns
    session = onnxruntime.InferenceSession(folder / "model.onnx", options)
    return lambda: session.run(None, {"x": x})[0]


def compare(title: str, model: object, x: np.ndarray) -> None:
    x = x.astype(np.float32)
    with tempfile.TemporaryDirectory() as folder:
        runs = {
            "Kanopy": (lambda: model.predict(x)[:, None])
            if hasattr(model, "predict")
            else lambda: kp.predict(model, x),
            "ONNX": in_onnx(model, x, Path(folder)),
        }
        if x.ndim == 2:
            runs["C"] = in_c(model, x, Path(folder))
        times, wanted = medians(runs, rounds=3), runs["Kanopy"]()
    errors = {name: f"{np.abs(run() - wanted).max() / np.abs(wanted).max():.0e}" for name, run in runs.items()}
    rates = (1e6 * times[name] / len(x) if name in times else "" for name in ("Kanopy", "ONNX", "C"))
    print_row([title, errors["ONNX"], errors.get("C", ""), *rates])


if __name__ == "__main__":
    print_header("Exports", ["Model", "ONNX, difference", "C, difference", "Kanopy, µs", "ONNX, µs", "C, µs"])
    x, y = make_friedman1(4000, 5, noise=0.1, random_state=0)
    for widths in [4, 6, 1], [5, 64, 64, 1]:
        kp.fit(network := kp.KAN(widths, seed=0), x[:, : widths[0]], y, optimizer=kp.Adam(10), seed=0)
        compare(str(widths), network, x[:, : widths[0]])
    compare("`KANRegressor`, 5 columns", kp.KANRegressor(random_state=0).fit(x, y), x)
    torch.manual_seed(0)
    classifier = kp.vision.ImageClassifier("thesis", (1, 28, 28), "0123456789")
    compare("`thesis`, 28x28, untrained", classifier, 255 * torch.rand(128, 1, 28, 28).numpy())
