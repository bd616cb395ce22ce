"""`KAN`, the readable model, and its edits."""

from kanopy.network.access import Place, checked_model, checked_rows, locate, node_values, sample_rows
from kanopy.network.attribution import Attribution, attribute
from kanopy.network.edge import Edge, Units, edge
from kanopy.network.edge_edits import freeze_edge, set_edge, unfix_symbolic, unfreeze_edge, with_edges
from kanopy.network.edited_layer import EditedLayer
from kanopy.network.growth import deepen, widen
from kanopy.network.kan import KAN
from kanopy.network.knots import PLACEMENTS
from kanopy.network.named_edges import NamedEdges, named_curve
from kanopy.network.parts import LayerParts, Named
from kanopy.network.pruning import prune, remove_edge, remove_node
from kanopy.network.refinement import checked_grids, movable_layers, move_curves, move_knots, refine
from kanopy.network.summary import Summary, summary
