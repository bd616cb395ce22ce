"""Figures of networks and their curves."""

from kanopy.plots.network import plot
