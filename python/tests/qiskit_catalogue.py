"""A small instance of everything in Qiskit's circuit library.

The names come from the library itself. A required argument is filled in by its name, and `SPECIAL` has the
arguments that this does not settle. So a name that a later Qiskit adds is tested, or fails to build.
"""

import inspect

import numpy as np
from qiskit import QuantumCircuit
from qiskit.circuit import library
from qiskit.quantum_info import Pauli, SparsePauliOp, random_hermitian, random_statevector, random_unitary

NOT_CIRCUITS = {"BlueprintCircuit", "FunctionalPauliRotations", "get_standard_gate_name_mapping"}
"""Two abstract classes and a table."""

NAMES = sorted(name for name, each in vars(library).items() if callable(each) and name not in NOT_CIRCUITS)

ANGLES = {"theta", "phi", "lam", "gamma", "beta", "phase", "time", "angle", "v_x", "v_y", "v_z"}
GRAPH = [[0, 1, 1], [1, 0, 0], [1, 0, 0]]
HAMILTONIAN = SparsePauliOp(["XIZ", "ZZI", "IYY", "III"], [0.7, -0.4, 1.1, 0.3])


def unitary(qubits, seed=0):
    return random_unitary(2**qubits, seed=seed).data


def small_circuit():
    circuit = QuantumCircuit(2, global_phase=0.4)
    circuit.ry(0.7, 0)
    circuit.cx(0, 1)
    circuit.t(1)
    return circuit


BY_NAME = {
    "adjacency_matrix": GRAPH,
    "amount": 5,
    "angle_list": [0.3, -1.2, 2.5, 0.9],
    "cost_operator": SparsePauliOp(["ZZI", "IZZ", "ZII"], [1, -0.6, 0.3]),
    "diag": np.exp(1j * np.array([0.2, 1.3, -2.1, 0.8])).tolist(),
    "entanglement_blocks": "crx",
    "expression": "(a & ~b) ^ c",
    "f": [1, -1, -1, -1],
    "f_x": np.sqrt,
    "feature_dimension": 3,
    "g": [1, 1, -1, -1],
    "gate": library.RYGate(0.8),
    "hamiltonian": HAMILTONIAN,
    "interactions": np.array([[6, 5, 3], [5, 4, 5], [3, 5, 1]]),
    "num_ancillas_dirty": 0,
    "num_ancillas_zero": 0,
    "num_ctrl_qubits": 2,
    "num_evaluation_qubits": 2,
    "num_qubits": 3,
    "num_state_qubits": 2,
    "num_target_qubits": 2,
    "num_variable_qubits": 3,
    "operator": HAMILTONIAN,
    "operators": [HAMILTONIAN[:2], HAMILTONIAN[2:]],
    "oracle": small_circuit(),
    "pattern": [2, 0, 3, 1],
    "pauli": Pauli("-XZY"),
    "rot_axis": "Y",
    "rotation_blocks": ["ry", "rz"],
    "scaling": 0.25,
    "seed": 1,
    "unitary": small_circuit(),
    "unitary1": library.real_amplitudes(2, reps=1),
    "unitary2": library.efficient_su2(2, reps=1),
    "value": 3,
}

OPTIONAL = {"reps": 1, "seed": 1, "coeffs": [0.3, -0.8, 0.5], "weights": [3, 2]}
"""Given wherever they are taken."""

PIECES = {"breakpoints": [0, 2]}
SPECIAL = {
    ("EvolvedOperatorAnsatz",): {"operators": BY_NAME["operators"]},
    ("GMS",): {"theta": [[0, 0.3, 0.9], [0, 0, -0.5], [0, 0, 0]]},
    ("GR",): {"theta": 0.7, "phi": -1.9},
    ("GRX", "GRY"): {"theta": 0.7},
    ("HamiltonianGate",): {"data": random_hermitian(4, seed=0)},
    ("Initialize", "StatePreparation"): {"params": random_statevector(4, seed=0), "num_qubits": None},
    ("IntegerComparator",): {"value": 3},
    ("Isometry",): {"isometry": unitary(2)[:, :2]},
    ("LinearAmplitudeFunction", "LinearAmplitudeFunctionGate"): {
        "slope": 0.5,
        "offset": 0.2,
        "domain": (0, 3),
        "image": (0, 2),
    },
    ("LinearFunction",): {"linear": [[1, 1, 0], [0, 1, 1], [0, 0, 1]]},
    ("MCGupDiag",): {"gate": unitary(1), "num_controls": 2},
    ("MCXGate", "MCXGrayCode", "MCXVChain"): {"num_ctrl_qubits": 3, "ctrl_state": 5},
    ("MCXRecursive",): {"num_ctrl_qubits": 5},
    ("NLocal",): {"rotation_blocks": library.real_amplitudes(2, reps=1), "entanglement": "linear"},
    ("PauliGate",): {"label": "XZY"},
    ("PiecewiseChebyshev", "PiecewiseChebyshevGate"): {"degree": 1, "breakpoints": [1, 4]},
    ("PiecewiseLinearPauliRotations", "PiecewiseLinearPauliRotationsGate"): {
        **PIECES,
        "slopes": [0.4, -0.7],
        "offsets": [0.1, 0.9],
    },
    ("PiecewisePolynomialPauliRotations", "PiecewisePolynomialPauliRotationsGate"): {
        **PIECES,
        "coeffs": [[0.1, 0.4], [0.9, -0.7]],
    },
    ("QAOAAnsatz",): {"cost_operator": BY_NAME["cost_operator"]},
    ("QuadraticForm", "QuadraticFormGate"): {
        "num_result_qubits": 2,
        "quadratic": [[1, 1], [0, -1]],
        "linear": [0, 1],
        "offset": 1,
    },
    ("HRSCumulativeMultiplier", "VBERippleCarryAdder"): {"num_state_qubits": 1},
    ("MultiplierGate", "RGQFTMultiplier"): {"num_result_qubits": 2},
    ("TwoLocal",): {"rotation_blocks": ["ry", "rz"], "entanglement_blocks": "crx"},
    ("UCGate",): {"gate_list": [unitary(1, seed) for seed in range(4)]},
    ("UniformSuperpositionGate",): {"num_superpos_states": 5},
    ("UnitaryGate",): {"data": unitary(2), "num_qubits": None},
}
SIZES = {"num_qubits", "num_state_qubits", "feature_dimension"}
"""Given even where they have a default, which is an empty circuit."""


def instance(name, angle):
    """A gate, an instruction or a circuit, whose angles come from calls to `angle`."""
    maker = getattr(library, name)
    arguments = next((dict(given) for names, given in SPECIAL.items() if name in names), {})
    for key, declared in inspect.signature(maker).parameters.items():
        if key in arguments or declared.kind in (declared.VAR_POSITIONAL, declared.VAR_KEYWORD):
            continue
        if key in ANGLES:
            arguments[key] = angle()
        elif key in OPTIONAL:
            arguments[key] = OPTIONAL[key]
        elif key in SIZES or declared.default is declared.empty:
            arguments[key] = BY_NAME[key]
    return maker(**arguments)
