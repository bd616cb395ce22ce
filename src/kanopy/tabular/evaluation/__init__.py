"""A fit to one column of a file, scored on held-out rows beside baselines."""
