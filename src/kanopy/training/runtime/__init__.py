"""Where a fit runs: devices, processes, training and evaluation mode, and seeds."""
