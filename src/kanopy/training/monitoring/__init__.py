"""What follows the steps: the history, early stopping, progress bars and checkpoints."""
