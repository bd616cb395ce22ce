"""Drop-in modules, with the shape rules and argument names of their `torch.nn` twins."""

from kanopy.nn.linear import KANLinear

__all__ = ["KANLinear"]
