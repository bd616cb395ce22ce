"""Domains, their boundaries, and the places in them."""
