"""Drop-in modules, with the shape rules and argument names of their `torch.nn` twins."""

from kanopy.nn.convolution import KANConv1d, KANConv2d, KANConv3d
from kanopy.nn.edge_layer import EdgeLayer
from kanopy.nn.linear import KANLinear

__all__ = ["EdgeLayer", "KANConv1d", "KANConv2d", "KANConv3d", "KANLinear"]
