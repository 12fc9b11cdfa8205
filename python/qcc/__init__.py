"""A quantum circuit compiler: fused kernels for any GPU, SIMD for any CPU.

`qcc.torch`, `qcc.jax`, `qcc.pennylane` and `qcc.qiskit` load on first use, so importing qcc needs only NumPy.
"""

import importlib
from types import ModuleType

from ._bits import Bits, Integer
from ._circuit import Circuit
from ._errors import (
    CircuitError,
    DeviceError,
    DeviceWarning,
    Error,
    FileError,
    InputError,
    InternalError,
    OutOfMemoryError,
    SourceError,
)
from ._expression import Expression
from ._native import __version__
from ._program import Estimate, Program, compile
from ._progress import progress
from ._reports import Device, Profile, Stats, devices, doctor

__all__ = [
    "Bits",
    "Circuit",
    "CircuitError",
    "Device",
    "DeviceError",
    "DeviceWarning",
    "Error",
    "Estimate",
    "Expression",
    "FileError",
    "InputError",
    "Integer",
    "InternalError",
    "OutOfMemoryError",
    "Profile",
    "Program",
    "SourceError",
    "Stats",
    "__version__",
    "compile",
    "devices",
    "doctor",
    "progress",
]


def __getattr__(name: str) -> ModuleType:
    if name not in ("torch", "jax", "pennylane", "qiskit"):
        raise AttributeError(f"module 'qcc' has no attribute {name!r}")
    try:
        return importlib.import_module(f"qcc.{name}")
    except ModuleNotFoundError as error:
        if error.name != name:
            raise
        raise ModuleNotFoundError(f"qcc.{name} needs {name}: pip install {name}", name=name) from error
