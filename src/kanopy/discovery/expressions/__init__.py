"""Formulas as trees and as compiled programs, and the fit of their constants."""
