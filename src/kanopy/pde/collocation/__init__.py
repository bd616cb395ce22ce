"""What both solvers share: residuals at points, the time limit, and the outcome."""
