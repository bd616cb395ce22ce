"""Models in from pykan, and out to ONNX and C."""

from kanopy.exchange.exporting import export
from kanopy.exchange.pykan import from_pykan
from kanopy.exchange.subject import Interface

__all__ = ["Interface", "export", "from_pykan"]
