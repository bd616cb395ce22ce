"""Equations as users write them: their names, their syntax and their values."""
