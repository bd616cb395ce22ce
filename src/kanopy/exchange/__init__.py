"""Models in from pykan, and out to ONNX and C."""

from kanopy.exchange.exportable import Interface
from kanopy.exchange.exporting import export
from kanopy.exchange.pykan import from_pykan
