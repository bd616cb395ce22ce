import numpy as np
from hypothesis import given, strategies as st

from kanopy.splits import held_out, random_ranks


@given(st.lists(st.integers(1, 30), min_size=1, max_size=5), st.floats(0, 1), st.integers(0, 1), st.integers(0, 99))
def test_each_class_gives_its_share_and_keeps_a_row(sizes, share, least, seed):
    classes = np.random.default_rng(seed).permutation(np.repeat(list("abcde")[: len(sizes)], sizes))
    is_held = held_out(len(classes), share, seed, classes, least)
    expected = [min(max(round(share * size), least), size - 1) for size in sizes]
    assert [is_held[classes == name].sum() for name in "abcde"[: len(sizes)]] == expected


def test_every_row_is_as_likely_and_a_seed_repeats():
    draws = np.array([held_out(10, 0.3, seed) for seed in range(2000)])
    assert (draws.sum(1) == 3).all() and abs(draws.mean(0) - 0.3).max() < 0.04
    assert (held_out(10, 0.3, 7) == draws[7]).all() and sorted(random_ranks(5, 0)) == [0, 1, 2, 3, 4]
