"""A parameter sweep through Qiskit's Estimator interface."""

from typing import Any

import numpy as np
from qiskit.circuit.library import efficient_su2
from qiskit.quantum_info import SparsePauliOp
from timing import best_of

AER_OPTIONS: dict[str, dict[str, Any]] = {
    "aer": {},
    "aer-tuned": {
        "method": "statevector",
        "precision": "single",
        "max_parallel_experiments": 0,
        "runtime_parameter_bind_enable": True,
    },
}


def measure(engine: str, n: int, points: int, repeats: int) -> dict[str, Any]:
    """The time for the whole sweep, from a new estimator to its values, and the values."""
    if engine.startswith("qcc"):
        from qcc.qiskit import Estimator

        options = {"precision": "f32"} if engine == "qcc-f32" else {}
    else:
        from qiskit_aer.primitives import EstimatorV2 as Estimator

        options = {"options": {"backend_options": AER_OPTIONS[engine]}}
    circuit = efficient_su2(n)
    terms = [("ZZ", [q, q + 1], 1.0) for q in range(n - 1)] + [("X", [q], 0.5) for q in range(n)]
    values = np.random.default_rng(1).uniform(-np.pi, np.pi, (points, circuit.num_parameters))
    pub = (circuit, SparsePauliOp.from_sparse_list(terms, n), values)
    seconds, result = best_of(lambda: Estimator(**options).run([pub]).result(), repeats)
    return {"seconds": seconds, "values": result[0].data.evs.tolist()}
