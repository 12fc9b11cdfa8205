"""Quantum circuits as PyTorch layers."""

from ._layer import QuantumLayer
from ._qnode_layer import QNodeLayer

__all__ = ["QNodeLayer", "QuantumLayer"]
