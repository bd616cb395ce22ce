"""The optimisers, and the choice among them. Each is a generator that yields after every step."""
