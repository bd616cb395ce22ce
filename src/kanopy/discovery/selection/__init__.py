"""Model selection among the candidates, and the simplification of the chosen ones."""
