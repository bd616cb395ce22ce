import pytest
import torch
from support import uniform

import kanopy as kp
from kanopy.kernels import jacobian_buffer
from kanopy.pde.dense.jets import Jets

X = torch.tensor(0.8 * uniform(12, 2))
DERIVATIVES = [(), (1,), (0, 1), (0, 0, 1), (0, 0, 1, 1)]


def plain(basis=None, widths=(2, (2, 1), 3, 2), **options):
    model = kp.KAN(widths, basis or kp.BSpline(3, 5), seed=0, dtype=torch.float64, **options)
    model.input_scale.copy_(torch.tensor([1.5, 0.9]))
    model.output_scale.fill_(3)
    return model


def edited():
    model = kp.freeze_edge(kp.remove_edge(plain(widths=[2, 3, 2]), X, (0, 0, 0)), (1, 2, 0))
    return kp.fix_symbolic(kp.fix_symbolic(model, X, (0, 1, 1), "x"), X, (1, 0, 1), "sin")


MODELS = {
    "splines": plain,
    "reference": lambda: plain(backend="reference", product_arity=3),
    "chebyshev": lambda: plain(kp.Chebyshev(3), [2, 2, 2]),
    "edited": edited,
    "formula": lambda: kp.from_formula(["exp(x1*x2) + x1", "x2**2 * sin(x1)"]),
}


def by_autograd(model, x, derivative):
    values = model(x) @ torch.tensor([1.0, -2.0]).double()
    for variable in derivative:
        values = torch.autograd.grad((values + 0 * x.sum(1)).sum(), x, create_graph=True)[0][:, variable]
    return values


@pytest.mark.parametrize("name", MODELS)
def test_derivatives_and_their_jacobians_equal_nested_autograd(name):
    model, mix = MODELS[name](), torch.tensor([1.0, -2.0]).double()
    jets, parameters = Jets(model, X, DERIVATIVES), list(model.parameters())
    expected = {derivative: by_autograd(model, X.clone().requires_grad_(), derivative) for derivative in DERIVATIVES}
    for derivative, values in expected.items():
        torch.testing.assert_close(jets.outputs[derivative] @ mix, values)

    ends = torch.tensor([0, *(parameter.numel() for parameter in parameters)]).cumsum(0).tolist()
    columns = {parameter: slice(start, end) for parameter, start, end in zip(parameters, ends, ends[1:], strict=False)}
    jacobian = jacobian_buffer(len(X), ends[-1], X).zero_()
    jets.add_jacobian(dict.fromkeys(DERIVATIVES, mix.expand(len(X), 2)), jacobian, columns)
    trained = [parameter for parameter in parameters if parameter.requires_grad]
    gradients = torch.autograd.grad(sum(expected.values())[5], trained, materialize_grads=True)
    for parameter, gradient in zip(trained, gradients, strict=True):
        torch.testing.assert_close(jacobian[5, columns[parameter]], gradient.flatten())
