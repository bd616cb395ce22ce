"""Every public function and command, on a small input and on a large one: a map of where the time goes.

python benchmarks/sweep.py [WORD ...] times only the rows whose names hold one of the words.
"""

import contextlib
import subprocess
import sys
import tempfile
import time
import tomllib
from collections.abc import Callable
from functools import cache
from pathlib import Path
from pydoc_data.topics import topics

import kan
import numpy as np
import pandas as pd
import torch
from PIL import Image
from timing import Work, print_header, print_row

import kanopy as kp

ROWS = 300, 30_000
EDGE = 0, 1, 2
COOLING = """
domain = { x = [0, 1], t = [0, 1] }
equations = ["u_t = 0.2*u_xx - k*u"]
conditions = { boundary = "u = 0", "t = 0" = "u = sin(pi*x)" }
constants = { k = 1.0 }
"""


@cache
def table(rows: int) -> tuple[np.ndarray, np.ndarray]:
    x = np.random.default_rng(rows).uniform(0.5, 2, (rows, 6))
    return x, x[:, 0] * np.exp(-x[:, 1]) + np.sin(2 * x[:, 2]) / x[:, 3]


@cache
def network(rows: int) -> kp.KAN:
    kp.fit(model := kp.KAN([6, 7, 1], seed=1), *table(rows))
    return model


def prose(characters: int) -> tuple[str, list[str]]:
    """Python's own help, and the starts of its lines."""
    text = "".join(topics.values())[:characters]
    return text, [line[:60] for line in text.splitlines() if line.strip()]


def save_images(path: Path, count: int) -> np.ndarray:
    pixels = np.random.default_rng(0).integers(256, size=(count, 28, 28), dtype=np.uint8)
    np.savez(path, x=pixels, y=np.arange(count) % 3)
    return pixels


def measurements(rows: int) -> tuple[np.ndarray, np.ndarray]:
    """Of the solution of `COOLING` for k = 0.6."""
    points = np.random.default_rng(rows).uniform(0, 1, (rows, 2))
    return points, np.sin(np.pi * points[:, 0]) * np.exp(-(0.2 * np.pi**2 + 0.6) * points[:, 1])


def on_rows(rows: int) -> dict[str, Work]:
    (x, y), model = table(rows), network(rows)
    law = kp.from_formula("x1*exp(-x2) + sin(2.01*x3)/x4", names=[f"x{n}" for n in range(1, 7)])
    kp.fit(additive := kp.KAN([3, 1], seed=0), x[:, :3], terms := np.log(x[:, 0]) + x[:, 1] ** 2 + np.sin(3 * x[:, 2]))
    (expression,) = kp.formula(law)
    regressor = kp.KANRegressor(random_state=0, steps=20).fit(x, y)
    return {
        "fit": lambda: kp.fit(kp.KAN([6, 7, 1], seed=1), x, y),
        "fit, L-BFGS": lambda: kp.fit(kp.KAN([6, 7, 1], seed=1), x, y, optimizer="lbfgs"),
        "fit, Adam": lambda: kp.fit(kp.KAN([6, 7, 1], seed=1), x, y, optimizer="adam", seed=0),
        "predict": lambda: kp.predict(model, x),
        "predict, named edges": lambda: kp.predict(law, x),
        "refine": lambda: kp.refine(model, x, 12),
        "attribute": lambda: kp.attribute(model, x),
        "prune": lambda: kp.prune(model, x),
        "remove_edge": lambda: kp.remove_edge(model, x, EDGE),
        "remove_node": lambda: kp.remove_node(model, x, (1, 2)),
        "set_edge": lambda: kp.set_edge(model, x, EDGE, np.sin),
        "freeze_edge, unfreeze_edge": lambda: kp.unfreeze_edge(kp.freeze_edge(model, EDGE), x, EDGE),
        "widen": lambda: kp.widen(model, x, 1),
        "deepen": lambda: kp.deepen(model, x),
        "edge, summary": lambda: (kp.edge(model, EDGE)(x[:, 1]), kp.summary(model)),
        "plot": lambda: kp.plot(model, x).savefig("plot.png"),
        "suggest_symbolic": lambda: kp.suggest_symbolic(model, x, EDGE),
        "fix_symbolic, unfix_symbolic": lambda: kp.unfix_symbolic(kp.fix_symbolic(model, x, EDGE, "sin"), x, EDGE),
        "auto_symbolic": lambda: kp.auto_symbolic(additive, x[:, :3], terms),
        "separability, symmetry": lambda: (kp.separability(model, x), kp.symmetry(model, x, [0, 1])),
        "from_formula, formula": lambda: kp.formula(kp.from_formula(kp.to_text(expression))),
        "to_numpy, to_latex": lambda: (kp.to_numpy(expression)(x), kp.to_latex(expression)),
        "tidy": lambda: kp.tidy(expression, x, y),
        "discover": lambda: kp.discover(x, y, seed=0),
        "KANRegressor.fit": lambda: kp.KANRegressor(random_state=0).fit(x, y),
        "KANRegressor.predict": lambda: regressor.predict(x),
        "KANRegressor.predict, one row": lambda: regressor.predict(x[:1]),
        "KANClassifier.fit": lambda: kp.KANClassifier(random_state=0).fit(x, np.digitize(y, [0, 1])),
    }


def on_weights(rows: int) -> dict[str, Work]:
    width = round(rows**0.5)
    model = kp.KAN([width, width, 1], seed=0)
    mlp = torch.nn.Sequential(torch.nn.Linear(width, width), torch.nn.Linear(width, 1))
    kp.save(model, f"{width}.kan")
    kan.KAN([width, width, 1], auto_save=False, symbolic_enabled=False).saveckpt(f"pykan{width}")
    return {
        "KAN": lambda: kp.KAN([width, width, 1], seed=0),
        "save": lambda: kp.save(model, "saved.kan"),
        "load": lambda: kp.load(f"{width}.kan"),
        "from_pykan": lambda: kp.from_pykan(f"pykan{width}"),
        "export to C": lambda: kp.export(model, "model.c"),
        "export to ONNX": lambda: kp.export(model, "model.onnx"),
        "nn.kanify": lambda: kp.nn.kanify(mlp),
    }


def on_sequences(rows: int) -> dict[str, Work]:
    steps, edges = torch.randn(rows // 20, 20, 24), torch.randint(rows, (2, 5 * rows))

    def step(layer: torch.nn.Module, *inputs: torch.Tensor) -> Work:
        return lambda: layer(*inputs)[0].sum().backward()

    return {
        "nn.KANLinear": step(kp.nn.KANLinear(24, 24), steps),
        "nn.KANConv2d": step(kp.nn.KANConv2d(20, 24, 3, padding=1), steps.unflatten(2, (4, 6))),
        "nn.KANConv3d": step(kp.nn.KANConv3d(20, 24, 3, padding=1), steps.unflatten(2, (2, 3, 4))),
        "nn.KANRNN": step(kp.nn.KANRNN(24, 24, batch_first=True), steps),
        "nn.KANGRU": step(kp.nn.KANGRU(24, 24, batch_first=True), steps),
        "nn.KANLSTM": step(kp.nn.KANLSTM(24, 24, batch_first=True), steps),
        "nn.KANMultiheadAttention": step(kp.nn.KANMultiheadAttention(24, 4, batch_first=True), steps, steps, steps),
        "nn.KANAdditiveAttention": step(kp.nn.KANAdditiveAttention(24, 24, 24), steps, steps),
        "nn.KANDecoderBlock": step(kp.nn.KANDecoderBlock(24, 4, 48), steps, steps),
        "nn.KANEncoderBlock": step(kp.nn.KANEncoderBlock(24, 4, 48), steps),
        "nn.KANConv1d, patches": step(kp.nn.KANConv1d(20, 48, 8, stride=8), steps),
        "nn.GraphKAN": step(kp.nn.GraphKAN([24, 24, 4]), steps.flatten(0, 1), edges),
        "nn.GraphKAN, GIN": step(kp.nn.GraphKAN([24, 24, 4], "gin"), steps.flatten(0, 1), edges),
    }


def on_texts_and_images(rows: int) -> dict[str, Work]:
    """Ten characters for each row, and an image for each ten."""
    (text, lines), texts, file = prose(10 * rows), kp.text, Path(f"{rows}.txt")
    pairs = [(line, line.upper()) for line in lines]
    file.write_text(text)
    save_images(path := Path(f"{rows}.npz"), rows // 10)
    data, language = kp.vision.read_images(path), texts.fit_text(text[:3000], "gpt", "bspline", epochs=1).model
    translator = texts.fit_translator(pairs[:100], "transformer", "bspline", epochs=1).model
    return {
        "text.fit_text, one epoch": lambda: texts.fit_text(text, "gpt", "bspline", epochs=1),
        "text.fit_text, n-gram": lambda: texts.fit_text(text, "ngram"),
        "text.text_loss": lambda: texts.text_loss(language, text[:3000] * (rows // 300)),
        "text.generate, a hundredth as much": lambda: texts.generate(language, text[:5], length=rows // 10),
        "text.fit_translator, one epoch": lambda: texts.fit_translator(pairs, "transformer", "bspline", epochs=1),
        "text.translate, a tenth of the lines": lambda: texts.translate(translator, lines[::10]),
        "text.bleu": lambda: texts.bleu(lines, lines[::-1]),
        "text.read_text, read_lines, read_pairs": lambda: texts.read_pairs(file, file),
        "text.plot_attention": lambda: texts.plot_attention(translator, lines[1]).savefig("attention.png"),
        "vision.read_images": lambda: kp.vision.read_images(path),
        "vision.fit_images, one epoch": lambda: kp.vision.fit_images(data, epochs=1),
    }


def on_equations(rows: int) -> dict[str, Work]:
    """The rows are measurements, from which a constant is found."""
    points, values = measurements(rows)
    problem = kp.pde.Problem(**tomllib.loads(COOLING), data=(points, values))
    solution = kp.pde.solve(problem, seed=0)
    return {
        "pde.solve": lambda: kp.pde.solve(problem, seed=0),
        "pde.Solution.predict": lambda: solution.predict(points),
        "pde.Solution.residual_at": lambda: solution.residual_at(points),
        "pde.solve, and its formula": lambda: kp.pde.solve(problem, seed=0).formula(),
    }


def commands(rows: int) -> dict[str, Work]:
    """On ten times the rows, so 3,000 or 300,000, and a text of as many characters."""
    (x, y), (text, lines) = table(10 * rows), prose(10 * rows)
    frame = pd.DataFrame(x.round(5), columns=list("abcdef")).assign(y=y.round(5))
    frame.to_csv(f"{rows}.csv", index=False)
    Path(f"{rows}.txt").write_text(text)
    np.savetxt(f"{rows}-u.csv", np.column_stack(measurements(rows)), delimiter=",", header="x,t,u", comments="")
    Path(f"{rows}.toml").write_text(f'{COOLING}data = "{rows}-u.csv"')
    Path(f"{rows}.en").write_text("\n".join(lines))
    Path(f"{rows}-some.en").write_text("\n".join(lines[::10]))
    pixels = save_images(Path(f"{rows}.npz"), rows // 10)
    pictures = [f"{rows}-{number}.png" for number in range(len(pixels))]
    for name, picture in zip(pictures, pixels, strict=True):
        Image.fromarray(picture).save(name)

    def run(line: str, *more: str) -> Work:
        command = [sys.executable, "-m", "kanopy", *line.replace("#", str(rows)).split(), *more]
        return lambda: subprocess.run(command, check=True, capture_output=True)

    return {
        "kanopy demo, of one size": run("demo"),
        "kanopy solve, on a tenth of the rows": run("solve #.toml"),
        "kanopy fit": run("fit #.csv --target y --out #.kan"),
        "kanopy predict": run("predict #.kan #.csv"),
        "kanopy report": run("report #.kan #.csv"),
        "kanopy export": run("export #.kan --out model.onnx"),
        "kanopy formula": run("formula #.csv --target y"),
        "kanopy images, one epoch": run("images #.npz --epochs 1 --out #-images.kan"),
        "kanopy predict, pictures": run("predict #-images.kan", *pictures),
        "kanopy text train, one epoch": run("text train #.txt --kan bspline --epochs 1 --out #-text.kan"),
        "kanopy text generate": run(f"text generate #-text.kan --length {rows // 10}"),
        "kanopy translate train, one epoch": run("translate train #.en #.en --kan bspline --epochs 1 --out #-en.kan"),
        "kanopy translate run": run("translate run #-en.kan #-some.en"),
    }


def seconds(work: Work) -> float:
    """Quick work is run again, to leave out imports and compilation."""
    times = []
    while len(times) < 3 and sum(times) < 3:
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return min(times)


def sweep(title: str, jobs: Callable[[int], dict[str, Work]], words: list[str]) -> None:
    small, large = map(jobs, ROWS)
    print_header(title, ["Work", "Small, ms", "A hundred times the size, ms"])
    for name in small:
        if any(word in name for word in words):
            print_row([name, *(1e3 * seconds(jobs[name]) for jobs in (small, large))])


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        groups = {
            "Rows": on_rows,
            "Edges": on_weights,
            "Positions": on_sequences,
            "Equations": on_equations,
            "Texts and images": on_texts_and_images,
            "Commands": commands,
        }
        for title, jobs in groups.items():
            sweep(title, jobs, sys.argv[1:] or [""])
