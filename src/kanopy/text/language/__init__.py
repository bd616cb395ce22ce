"""Models of the next character."""
