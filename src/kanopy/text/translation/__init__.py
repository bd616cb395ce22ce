"""Models that turn a sentence into another."""
