"""Drop-in modules, with the shape rules and argument names of their `torch.nn` twins."""

from kanopy.nn.attention import KANAdditiveAttention, KANMultiheadAttention, KeyValueCache
from kanopy.nn.conversion import kanify
from kanopy.nn.convolution import KANConv1d, KANConv2d, KANConv3d
from kanopy.nn.edge_layer import EdgeLayer
from kanopy.nn.graph import GraphLayer, KANGCNConv, KANGINConv
from kanopy.nn.graph_network import GraphKAN
from kanopy.nn.linear import KANLinear
from kanopy.nn.projection import LINEAR, BasisChoice, basis_of, projection, settings_of
from kanopy.nn.recurrent import KANGRU, KANLSTM, KANRNN
from kanopy.nn.transformer import KANDecoderBlock, KANEncoderBlock, sinusoidal_positions

__all__ = [
    "KANGRU",
    "KANLSTM",
    "KANRNN",
    "LINEAR",
    "BasisChoice",
    "EdgeLayer",
    "GraphKAN",
    "GraphLayer",
    "KANAdditiveAttention",
    "KANConv1d",
    "KANConv2d",
    "KANConv3d",
    "KANDecoderBlock",
    "KANEncoderBlock",
    "KANGCNConv",
    "KANGINConv",
    "KANLinear",
    "KANMultiheadAttention",
    "KeyValueCache",
    "basis_of",
    "kanify",
    "projection",
    "settings_of",
    "sinusoidal_positions",
]
