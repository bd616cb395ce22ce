"""The estimators' networks and their training: an ensemble, or one sparse network."""
