"""The equations on one mesh, and their solution."""
