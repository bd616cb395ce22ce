"""The search for candidate formulas."""
