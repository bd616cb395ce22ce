"""A solution for people to look at."""
