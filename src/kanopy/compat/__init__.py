"""The private interfaces of other libraries. `tests/test_compat.py` says when a release breaks one.

Each library has a file, so that a layer on a GPU does not import Numba.
"""
