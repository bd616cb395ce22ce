"""Random splits of rows."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Seed = int | np.random.Generator


def random_ranks(rows: int, seed: Seed) -> NDArray[np.intp]:
    """Each row's place in a random order. Modulo k, that is its fold."""
    return np.random.default_rng(seed).permutation(rows).argsort()


def held_out(rows: int, share: float, seed: Seed, classes: Any = None, least: int = 0) -> NDArray[np.bool_]:
    """A mask of this share of the rows or, stratified, of each class. Each gives `least`, and keeps at least one.

    To keep groups of rows together, split the groups, and index the mask by each row's group.
    """
    codes = np.zeros(rows, int) if classes is None else np.unique(classes, return_inverse=True)[1]
    order, sizes = np.lexsort((random_ranks(rows, seed), codes)), np.bincount(codes)
    within_class = order.argsort() - (sizes.cumsum() - sizes)[codes]
    return within_class < np.round(share * sizes).clip(least, sizes - 1)[codes]
