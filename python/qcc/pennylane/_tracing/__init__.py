"""Runs a quantum function on arrays of expressions, which gives a circuit whose values are its arguments."""
