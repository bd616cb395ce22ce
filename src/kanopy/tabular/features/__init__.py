"""Preprocessing: from a table's columns to a network's inputs."""
