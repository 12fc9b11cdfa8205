"""Qiskit on qcc: the V2 primitives, a back end, and gradients for Machine Learning and Algorithms."""

from ._backend import Backend
from ._estimator import Estimator
from ._gradients import EstimatorGradient, SamplerGradient
from ._sampler import Sampler

__all__ = ["Backend", "Estimator", "EstimatorGradient", "Sampler", "SamplerGradient"]
