"""A GraphKAN and its linear twin label the nodes of a graph with three communities, from a fifth of them.

The communities differ in how widely their two features are spread, which no average of the features shows.
"""

import numpy as np
import torch
from matplotlib.figure import Figure

import kanopy as kp

NODES = 600


def run(figure: str = "graph.png") -> dict[str, float]:
    """The accuracy on the nodes whose labels were not shown."""
    generator = np.random.default_rng(0)
    labels = generator.integers(3, size=NODES)
    x = generator.normal(size=(NODES, 2)) * np.array([[0.2, 0.2], [0.2, 0.8], [0.8, 0.2]])[labels]
    links = np.triu(generator.random((NODES, NODES)) < np.where(labels[:, None] == labels, 0.04, 0.003), 1)
    graph, is_shown = (x, np.argwhere(links | links.T).T), np.arange(NODES) < NODES // 5

    accuracies, page = {}, Figure((9, 4), layout="constrained")
    forms = {"KAN": (8, kp.BSpline()), "linear": (64, "linear")}  # about as many parameters
    for (name, (hidden, basis)), axes in zip(forms.items(), page.subplots(1, 2), strict=True):
        torch.manual_seed(0)
        model = kp.nn.GraphKAN([2, hidden, 3], basis=basis, dropout=0)
        kp.fit(model, graph, labels, weights=is_shown, optimizer=kp.Adam(200, lr=0.02), seed=0)
        logits = kp.predict(model, graph)
        accuracies[name] = float(np.mean((logits.argmax(1) == labels)[~is_shown]))
        axes.scatter(*np.diff(logits).T, c=labels, s=8)
        axes.set(title=f"{name}: {accuracies[name]:.0%}", xlabel="logit 2 - logit 1", ylabel="logit 3 - logit 2")
    page.savefig(figure)
    return accuracies


if __name__ == "__main__":
    for name, accuracy in run().items():
        print(f"{name}: {accuracy:.1%}")
