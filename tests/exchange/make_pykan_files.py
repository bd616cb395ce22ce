"""Writes the files in pykan/ with pykan itself, which the tests do without. Run it after `make .venv/bench.stamp`."""

import contextlib
import tempfile
from pathlib import Path

import numpy as np
import torch

FOLDER = Path(__file__).resolve().parent / "pykan"


def models():
    import sympy
    from kan import KAN
    from kan.compiler import kanpiler

    def trained(*arguments, **options):
        model, x = KAN(*arguments, auto_save=False, **options), 2 * torch.rand(200, 3) - 1
        y = (torch.sin(3 * x[:, :1]) + x[:, 1:2] ** 2).expand(-1, model.width_out[-1] if not model.n_mult[-1] else 2)
        model.fit({"train_input": x, "train_label": y, "test_input": x, "test_label": y}, steps=5)
        return model

    yield "products", trained([3, [1, 2], [1, 1]], 3, 2, mult_arity=[[], [2, 3], [2]], affine_trainable=True), 3
    named = trained([3, 2, 1], 3, 1, base_fun="zero")
    for edge, name in {(0, 0, 0): "x^5", (0, 1, 0): "0", (0, 1, 1): "sin", (1, 0, 0): "gaussian"}.items():
        named.fix_symbolic(*edge, name, verbose=False)
    named.set_mode(0, 1, 1, "sn", mask_n=0.5)
    named.remove_edge(0, 2, 1)
    yield "named", named, 3
    yield "pruned_inputs", trained([3, 2, 1], 3, 3).prune_input(active_inputs=[0, 1]), 2
    a, b = sympy.symbols("a b")
    yield "compiled", kanpiler([a, b], sympy.sin(a * b) + 2), 2
    deepened = kanpiler([a, b], sympy.exp(a) * b)
    deepened.expand_depth()
    deepened(torch.rand(50, 2))
    deepened.perturb(0.1, "all")
    yield "deepened", deepened, 2


if __name__ == "__main__":
    torch.set_default_dtype(torch.float64)
    FOLDER.mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory() as scratch, contextlib.chdir(scratch):
        for name, model, inputs in models():
            model.saveckpt(FOLDER / name)
            (FOLDER / f"{name}_cache_data").unlink()
            x = (2 * torch.rand(24, inputs) - 1) * torch.linspace(1, 4, 24).unsqueeze(1)
            np.savetxt(FOLDER / f"{name}.csv", torch.cat([x, model(x).detach()], 1), "%.17g", ",")
