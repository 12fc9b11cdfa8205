"""Qiskit's V2 primitives on qcc."""

from ._primitives import Estimator, Sampler

__all__ = ["Estimator", "Sampler"]
