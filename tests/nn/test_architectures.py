import pytest
import torch
from support import every_basis
from torch import nn
from torch.nn.utils import prune
from torch.nn.utils.rnn import pack_padded_sequence, pad_packed_sequence
from torch.testing import assert_close

import kanopy as kp

RECURRENT = [(kp.nn.KANRNN, nn.RNN), (kp.nn.KANGRU, nn.GRU), (kp.nn.KANLSTM, nn.LSTM)]
PADDING = torch.arange(5) >= torch.tensor([[3], [5], [1]])
EDGES = torch.tensor([[0, 1, 1, 2, 2, 0], [1, 0, 2, 2, 0, 1]])  # a loop on 2, a double edge, and nothing on 3


@pytest.mark.parametrize(("kind", "twin"), RECURRENT)
@pytest.mark.parametrize("options", [{}, {"num_layers": 2, "bidirectional": True, "batch_first": True}])
def test_linear_gates_equal_torchs(kind, twin, options):
    ours, theirs, x = kind(4, 6, basis="linear", **options), twin(4, 6, **options), torch.randn(3, 5, 4)
    for from_input, from_hidden, weights in zip(ours.from_input, ours.from_hidden, theirs.all_weights, strict=True):
        from_input.weight, from_hidden.weight, from_input.bias, from_hidden.bias = weights
    for rows in x, x[0]:
        state = theirs(rows)[1]
        assert_close([ours(rows), ours(rows, state)], [theirs(rows), theirs(rows, state)])
    packed = pack_padded_sequence(x, [3, 5, 1], batch_first=True, enforce_sorted=False)
    state = theirs(packed)[1]
    assert_close(*((pad_packed_sequence(output), end) for output, end in (ours(packed, state), theirs(packed, state))))


@pytest.mark.parametrize("kind", [kind for kind, _ in RECURRENT])
def test_a_carried_state_continues_a_sequence(kind):
    layer, x = kind(4, 6, 2), torch.randn(5, 3, 4)
    start, state = layer(x[:2])
    assert_close(torch.cat([start, layer(x[2:], state)[0]]), layer(x)[0])


def copy_attention(ours, theirs):
    for part, weight, bias in zip(
        (ours.q_proj, ours.k_proj, ours.v_proj),
        theirs.in_proj_weight.chunk(3),
        theirs.in_proj_bias.chunk(3),
        strict=True,
    ):
        part.load_state_dict({"weight": weight, "bias": bias})
    ours.out_proj.load_state_dict(theirs.out_proj.state_dict())


def test_linear_blocks_equal_torchs():
    options, (x, memory) = {"batch_first": True, "norm_first": True}, torch.randn(2, 3, 5, 8)
    encoder, decoder = (kind(8, 2, 12, 0, basis="linear") for kind in (kp.nn.KANEncoderBlock, kp.nn.KANDecoderBlock))
    twins = [kind(8, 2, 12, 0, "gelu", **options) for kind in (nn.TransformerEncoderLayer, nn.TransformerDecoderLayer)]
    for ours, theirs in zip((encoder, decoder), twins, strict=True):
        ours.feed_forward[0], ours.feed_forward[3] = theirs.linear1, theirs.linear2
        copy_attention(ours.attention[0], theirs.self_attn)
    copy_attention(decoder.attention[1], twins[1].multihead_attn)
    assert_close(encoder(x, PADDING), twins[0](x, src_key_padding_mask=PADDING))
    future = torch.ones(5, 5, dtype=torch.bool).triu(1)
    assert_close(decoder(x, memory, None, PADDING), twins[1](x, memory, future, memory_key_padding_mask=PADDING))


def test_no_future_token_and_no_padding_changes_an_output():
    block, (x, memory) = kp.nn.KANDecoderBlock(8, 2, 12, attention_basis=kp.Chebyshev()).eval(), torch.randn(2, 3, 5, 8)
    y, other = block(x, memory, None, PADDING), memory + 5 * PADDING.unsqueeze(2)
    assert_close(block(torch.cat([x[:, :2], -x[:, 2:]], 1), other, None, PADDING)[:, :2], y[:, :2])
    cache = kp.nn.KeyValueCache()
    assert_close(torch.cat([block(chunk, memory, None, PADDING, cache) for chunk in x.split([2, 1, 2], 1)], 1), y)
    additive = kp.nn.KANAdditiveAttention(8, 8, 4)
    assert_close(additive(x, other, PADDING), additive(x, memory, PADDING))


def test_additive_attention_against_a_loop():
    layer, query, keys = kp.nn.KANAdditiveAttention(2, 3, 4), torch.randn(2), torch.randn(5, 3)
    scores = torch.cat([layer.score((layer.from_queries(query) + layer.from_keys(key)).tanh()) for key in keys])
    assert_close(layer(query.view(1, 1, 2), keys[None])[0][0, 0], scores.softmax(0) @ keys)


def test_positions():
    angles = torch.tensor([7, 7 / 100])
    assert_close(kp.nn.sinusoidal_positions(torch.tensor(7), 4), torch.stack([angles.sin(), angles.cos()], 1).flatten())


@every_basis
def test_graph_layers_against_dense_matrices(basis):
    x, weights = torch.randn(4, 3), torch.rand(6) + 0.5
    matrix = torch.zeros(4, 4).index_put(tuple(EDGES.flip(0)), weights, accumulate=True) + torch.diag(
        torch.tensor([1, 1, 0, 1])
    )
    roots, gcn, gin = matrix.sum(1).rsqrt(), kp.nn.KANGCNConv(3, 2, basis), kp.nn.KANGINConv(3, 2, basis)
    messages = gcn.transform(x) - gcn.transform(zero := torch.zeros(3))
    assert_close(gcn(x, EDGES, weights), (roots[:, None] * matrix * roots) @ messages)
    assert_close(gcn(x, EDGES[:, :0]), messages)
    offset = 0 if basis == "linear" else gin.transform(zero)
    assert_close(gin(x, EDGES), gin.transform(x.index_add(0, EDGES[1], x[EDGES[0]])) - offset)
    with pytest.raises(ValueError, match="x has 2 nodes, but edge_index runs from 0 to 2"):
        gin(x[:2], EDGES)


@pytest.mark.parametrize("basis", [None, kp.Legendre()])
def test_kanify_keeps_the_function_and_then_learns_curves(basis):
    model = nn.Sequential(
        nn.Conv2d(4, 6, (3, 2), 2, 1, groups=2),
        nn.Flatten(2),
        nn.Conv1d(6, 2, 3, padding="same", bias=False),
        nn.Linear(9, 3),
    )
    x, state = 3 * torch.randn(2, 4, 5, 5), torch.get_rng_state()
    converted = kp.nn.kanify(model, basis=basis)
    assert state.equal(torch.get_rng_state()) and type(model[0]) is nn.Conv2d
    assert_close(converted(x), model(x))
    converted(x).square().sum().backward()
    assert all(converted[place].coefficients.grad.any() for place in (0, 2, 3))


@pytest.mark.filterwarnings("ignore:.*nested")
@pytest.mark.parametrize("layers", [None, "*.linear1", "encoder.layers.1.self_attn"])
def test_kanify_a_transformer_in_evaluation(layers):
    model, (x, y) = nn.Transformer(8, 2, 2, 1, 12, batch_first=True).eval(), torch.randn(2, 3, 5, 8)
    converted = kp.nn.kanify(model, layers)
    masks = {
        "src_key_padding_mask": PADDING,
        "memory_key_padding_mask": PADDING,
        "tgt_mask": model.generate_square_subsequent_mask(5),
    }
    with torch.no_grad():
        assert_close(converted(x, y, **masks), model(x, y, **masks))
        next(module for module in converted.modules() if isinstance(module, kp.nn.KANLinear)).coefficients.normal_()
        assert not torch.allclose(converted(x, y, **masks), model(x, y, **masks), atol=1e-3)


@pytest.mark.parametrize("batch", [(), (3,)])
def test_converted_attention_gives_torchs_weights(batch):
    theirs = nn.MultiheadAttention(8, 2, kdim=3, vdim=4)
    arguments = (
        torch.randn(6, *batch, 8),
        torch.randn(5, *batch, 3),
        torch.randn(5, *batch, 4),
        PADDING if batch else PADDING[0],
    )
    for average in True, False:
        assert_close(*(module(*arguments, average_attn_weights=average) for module in (kp.nn.kanify(theirs), theirs)))


def test_kanify_keeps_sharing_tying_and_freezing():
    shared, embedding, head = nn.Linear(3, 3).requires_grad_(False), nn.Embedding(5, 3), nn.Linear(3, 5)
    head.weight = embedding.weight
    model = nn.Sequential(embedding, shared, shared, head)
    converted = kp.nn.kanify(model)
    assert converted[1] is converted[2] and not converted[1].coefficients.requires_grad
    assert converted[3].weight is converted[0].weight
    for layers, message in ("3", "tied to another"), ("tail", "no module is called 'tail'"):
        with pytest.raises(ValueError, match=message):
            kp.nn.kanify(model, layers)


def test_a_recurrent_model_fits_saves_and_loads(tmp_path):
    class Summer(nn.Module):
        def __init__(self):
            super().__init__()
            self.layer, self.head = kp.nn.KANGRU(1, 6, batch_first=True), nn.Linear(6, 1)

        def forward(self, x):
            return self.head(self.layer(x)[1][0])

    model, x = Summer(), torch.rand(256, 4, 1) * 2 - 1
    assert kp.fit(model, x, x.square().sum(1), optimizer=kp.Adam(40, batch_size=32), seed=0).train_loss[-1] < 0.02
    kp.save(model, tmp_path / "m")
    assert_close(kp.load(tmp_path / "m", into=Summer())(x), model(x))


@pytest.mark.parametrize("basis", ["linear", kp.BSpline(3, domain=(-2, 2))])
@pytest.mark.parametrize(
    ("build", "inputs"),
    [
        (lambda basis: kp.nn.KANLSTM(4, 3, 2, basis=basis, bidirectional=True, bias=False, batch_first=True), 1),
        (lambda basis: kp.nn.KANMultiheadAttention(4, 2, basis=basis, batch_first=True), 3),
        (lambda basis: kp.nn.KANAdditiveAttention(4, 4, 3, basis), 2),
        (lambda basis: kp.nn.KANEncoderBlock(4, 2, 3, 0, basis=basis, attention_basis=kp.Legendre()), 1),
        (lambda basis: kp.nn.KANDecoderBlock(4, 2, 3, 0, basis=basis), 2),
    ],
)
def test_a_layer_is_saved_whole(build, inputs, basis, tmp_path):
    kp.save(layer := build(basis), tmp_path / "m")
    x = torch.randn(inputs, 2, 5, 4)
    assert_close(kp.load(tmp_path / "m")(*x), layer(*x), rtol=0, atol=0)


def test_kanify_leaves_a_pruned_layer():
    model, x = nn.Sequential(nn.Linear(3, 3), prune.l1_unstructured(nn.Linear(3, 2), "weight", 2)), torch.randn(4, 3)
    converted = kp.nn.kanify(model)
    assert_close(converted(x), model(x))
    assert [type(module) for module in converted] == [kp.nn.KANLinear, nn.Linear]


def test_a_bias_on_the_scores_leaves_attention_causal():
    layer, x = kp.nn.KANMultiheadAttention(4, 2), torch.randn(5, 4)
    weights = layer(x, x, x, attn_mask=torch.randn(5, 5), is_causal=True)[1]
    assert_close(weights, weights.tril())
