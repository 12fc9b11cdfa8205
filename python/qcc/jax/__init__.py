"""Circuits as functions of JAX's arrays."""

from ._circuit_function import CircuitFunction, function

__all__ = ["CircuitFunction", "function"]
