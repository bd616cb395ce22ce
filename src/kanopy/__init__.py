"""Fast, readable Kolmogorov-Arnold networks.

`__init__.pyi` lists the public names. Each loads on first use, so importing the package loads no heavy library.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
