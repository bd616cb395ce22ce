"""A layer computes what its state says, however that state got there."""

import copy

import pytest
import torch
from hypothesis import given, strategies as st
from support import BASES, every_basis, run_python, uniform
from torch.nn import Parameter
from torch.testing import assert_close
from torch.testing._internal.two_tensor import TwoTensor

import kanopy as kp
from kanopy.nn import KANLinear

X = torch.tensor(uniform(40, 2), dtype=torch.float32)


def twin_of(layer):
    twin = KANLinear(2, 3)
    twin.load_state_dict(layer.state_dict())
    return twin


@pytest.mark.parametrize("family", [kp.BSpline, lambda grid: kp.ReLUBasis(grid, trainable=True)])
def test_an_optimiser_still_holds_the_parameters_after_loading_another_grid(family):
    layer, finer = KANLinear(2, 1, family(5)), KANLinear(2, 1, family(10))
    optimiser = torch.optim.Adam(layer.parameters(), 0.1)
    (old_loss := layer(X).sum()).backward()  # its graph stays alive
    layer.load_state_dict(finer.state_dict())
    layer(X).square().sum().backward()
    optimiser.step()
    assert old_loss.grad_fn and all(
        not torch.equal(*pair) for pair in zip(layer.parameters(), finer.parameters(), strict=True)
    )


def test_a_fit_on_other_grids_keeps_the_parameter_objects():
    model = kp.KAN([2, 2, 1], seed=0)
    before = list(model.parameters())
    kp.fit(model, X, X.prod(1), grids=[3, 7], optimizer=kp.LevenbergMarquardt(2))
    assert all(old is new for old, new in zip(before, model.parameters(), strict=True))


WRITES = {
    "data": lambda basis: basis.knots.data.mul_(2),
    "numpy": lambda basis: basis.knots.numpy().__imul__(2),
    "new data": lambda basis: setattr(basis.knots, "data", 2 * basis.knots),
    "in place": lambda basis: basis.knots.mul_(2),
    "new tensor": lambda basis: setattr(basis, "knots", 2 * basis.knots),
}
CALLS = {
    "plain": lambda layer: layer,
    "vmap": torch.func.vmap,
    "vjp": lambda layer: lambda x: torch.func.vjp(layer, x)[0],
    "compiled": lambda layer: torch.compile(layer, fullgraph=True, backend="aot_eager"),
    "exported": lambda layer: lambda x: torch.export.export(layer, (x,)).module()(x),
    "exported strictly": lambda layer: lambda x: torch.export.export(layer, (x,), strict=True).module()(x),
    "traced": lambda layer: lambda x: torch.jit.trace(layer, x, check_trace=False)(x),
    "copied": lambda layer: lambda x: copy.deepcopy(layer)(x),
}


@pytest.mark.parametrize("call", CALLS)
@pytest.mark.parametrize("write", WRITES)
def test_knots_count_however_they_are_written(write, call):
    torch.compiler.reset()
    layer = KANLinear(2, 3, init="normal")
    run = CALLS[call](layer)
    run(X)
    WRITES[write](layer.basis)
    assert_close(run(X), twin_of(layer)(X))
    assert layer.basis.bounds() == (-2, 2)
    assert_close(layer(X), twin_of(layer)(X))


def test_swapped_knots_count_for_one_call_and_an_ensemble_keeps_each_members():
    layer, other = KANLinear(2, 3, init="normal"), KANLinear(2, 3, kp.BSpline(domain=(-2, 3)), init="normal")
    own = layer(X)
    assert_close(torch.func.functional_call(layer, other.state_dict(), X), other(X))
    assert_close(layer(X), own)
    stacked = torch.func.stack_module_state([layer, other])
    both = torch.func.vmap(lambda *state: torch.func.functional_call(layer, state, X))(*stacked)
    assert_close(both, torch.stack([own, other(X)]))


def load_as_hugging_face(model, state):
    """On the meta device, the file's tensors are assigned, and then every other buffer gets bare memory."""
    buffers = {name: torch.full(buffer.shape, torch.nan) for name, buffer in model.named_buffers() if name not in state}
    for name, value in (state | buffers).items():
        owner, leaf = model.get_submodule(name.rpartition(".")[0]), name.rpartition(".")[2]
        setattr(owner, leaf, Parameter(value) if isinstance(getattr(owner, leaf), Parameter) else value)


LOADERS = {
    "hugging face": load_as_hugging_face,
    "assign": lambda model, state: model.load_state_dict(state, assign=True),
    "to_empty": lambda model, state: model.to_empty(device="cpu").load_state_dict(state),
}


@every_basis
@pytest.mark.parametrize("loader", LOADERS)
def test_loading_into_a_model_on_the_meta_device(basis, loader):
    model = kp.remove_edge(kp.KAN([2, 3, 1], basis, seed=0), X, (0, 1, 1))
    empty = copy.deepcopy(model).to("meta")
    LOADERS[loader](empty, copy.deepcopy(model.state_dict()))
    assert_close(empty(X), model(X))


def test_parameters_with_no_memory_of_their_own_never_reach_a_kernel():
    code = """
        import torch, kanopy as kp
        from torch.testing._internal.two_tensor import TwoTensor
        x = torch.randn(8, 4)
        for name in "coefficients", "base_weight", "bias":
            layer = kp.nn.KANLinear(4, 2)
            expected, plain = layer(x), getattr(layer, name).detach()
            setattr(layer, name, torch.nn.Parameter(TwoTensor(plain, plain.clone())))
            torch.testing.assert_close(layer(x).a, expected)
            with torch.no_grad():
                torch.testing.assert_close(layer(x).b, expected)
    """
    run_python(code)
    assert_close(KANLinear(2, 3, backend="torch")(TwoTensor(X, X)).a.shape, (40, 3))


def reloaded(model, path):
    kp.save(model, path)
    return kp.load(path)


def through_state(model, path):
    twin = copy.deepcopy(model).to("meta").to_empty(device="cpu")
    twin.load_state_dict(model.state_dict())
    return twin


HARMLESS = {
    "copy": lambda model, path: copy.deepcopy(model),
    "save": reloaded,
    "state": through_state,
    "float64": lambda model, path: model.double(),
    "float32": lambda model, path: model.float(),
    "widen": lambda model, path: kp.widen(model, X, 1, products=1, seed=0),
    "deepen": lambda model, path: kp.deepen(model, X),
    "freeze": lambda model, path: kp.freeze_edge(model, (1, 0, 0)),
    "prune nothing": lambda model, path: kp.prune(model, X, 0),
    "no step": lambda model, path: kp.fit(model, X, X[:, 0], optimizer=kp.Adam(1, lr=0), adapt=False) and model,
}


@given(st.sampled_from(list(BASES)), st.lists(st.sampled_from(list(HARMLESS)), min_size=2, max_size=5))
def test_any_run_of_harmless_edits_loads_and_moves_keeps_the_function(tmp_path_factory, basis, steps):
    model, path = kp.KAN([2, 2, 1], BASES[basis], seed=0), tmp_path_factory.mktemp("edits") / "m"
    expected = kp.predict(model, X)
    for step in steps:
        model = HARMLESS[step](model, path)
    assert_close(kp.predict(model, X), expected, rtol=0, atol=1e-4, check_dtype=False)
