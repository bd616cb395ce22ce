import numpy as np
import pytest
import torch
from torch.nn.functional import cross_entropy
from torch.utils.data import DataLoader

import kanopy as kp

generator = np.random.default_rng(0)
LABELS = np.arange(400) % 2
X = LABELS[:, None] + generator.normal(0, 1.5, (400, 3))  # too noisy to tell a node's class without its neighbours
EDGES = np.stack(
    [sources := generator.integers(400, size=4000), (sources + 2 * generator.integers(1, 200, 4000)) % 400]
)
TRAIN, VALID, TEST = (np.arange(400) // 100 == part for part in range(3))


@pytest.mark.parametrize(("layer", "optimizer"), [("gcn", "auto"), ("gcn", kp.Adam(60)), ("gin", kp.Adam(100))])
def test_nodes_are_classified_from_a_mask_of_labels(layer, optimizer, tmp_path):
    model, known = kp.nn.GraphKAN([3, 4, 2], layer, dropout=0.1), np.where(TRAIN | VALID, LABELS, -1)
    graph = X, EDGES
    history = kp.fit(model, graph, known, weights=TRAIN, validation=(graph, known, VALID), optimizer=optimizer, seed=0)
    kp.save(model, tmp_path / "m")
    logits = kp.predict(kp.load(tmp_path / "m"), graph)
    assert (logits.argmax(1) == LABELS)[TEST].mean() > 0.85
    expected = cross_entropy(torch.tensor(logits[VALID]), torch.tensor(LABELS[VALID]))
    assert history.validation_loss[history.kept_step] == pytest.approx(expected.item(), rel=1e-4)


def test_a_loader_may_give_whole_graphs():
    class Pooled(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.layer = kp.nn.KANGINConv(1, 1)

        def forward(self, x, edge_index):
            return self.layer(x, edge_index).mean(0, keepdim=True)

    graphs = [(torch.ones(4, 1), torch.randint(4, (2, edges)), torch.tensor([edges / 4])) for edges in (2, 2, 4, 8)]
    history = kp.fit(Pooled(), DataLoader(graphs, None), optimizer=kp.Adam(100, 0.05))
    assert history.train_loss[-1] < 1e-3


def test_targets_for_only_some_nodes_are_refused():
    with pytest.raises(ValueError, match="400 rows for the graph, but y has 100"):
        kp.fit(kp.nn.GraphKAN([3, 4, 2]), (X, EDGES), LABELS[TRAIN])


@pytest.mark.parametrize("layer", ["gcn", "gin"])
def test_whole_numbers_are_features_and_learned_weights_change_nothing(layer):
    model, x = kp.nn.GraphKAN([3, 4, 2], layer, ["linear", None]).eval(), np.full((400, 3), 200, np.uint8)
    weights = torch.ones(4000, requires_grad=True)
    expected = model(torch.tensor(x).float(), torch.tensor(EDGES), weights)
    np.testing.assert_allclose(kp.predict(model, (x, EDGES)), expected.detach(), rtol=1e-4)
    assert torch.autograd.grad(expected.sum(), weights)[0].abs().sum() > 0
    assert kp.fit(model, (x, EDGES), LABELS, callback=lambda _: True).optimizer == "adam"  # for the dropout
