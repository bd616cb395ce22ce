"""The kernels: a locator finds the live basis functions, and a contraction sums them."""
