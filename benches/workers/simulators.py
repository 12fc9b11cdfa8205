"""State-vector simulators, each set up to be at its fastest.

A peer's time leaves out its imports and the conversion from OpenQASM, and includes its own gate fusion.
States come back with qubit i as bit i of the index.
"""

import os
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from timing import best_call

Run = Callable[[], np.ndarray]

THREADS = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()


def load(text: str) -> Any:
    from qiskit import qasm2

    return qasm2.loads(text, custom_instructions=qasm2.LEGACY_CUSTOM_INSTRUCTIONS)


def operations(circuit: Any) -> Iterator[tuple[Any, list[int]]]:
    for item in circuit.data:
        yield item.operation, [circuit.find_bit(q).index for q in item.qubits]


def qsim(fused: int, text: str) -> Run:
    import cirq
    import qsimcirq

    source = load(text)
    line = cirq.LineQubit.range(source.num_qubits)[::-1]
    named = {"cx": cirq.CNOT, "cz": cirq.CZ, "swap": cirq.SWAP, "h": cirq.H}
    circuit = cirq.Circuit(
        named[op.name](*(line[q] for q in qs))
        if op.name in named
        else cirq.MatrixGate(op.to_matrix())(*(line[q] for q in reversed(qs)))
        for op, qs in operations(source)
    )
    native, _ = qsimcirq.QSimCircuit(circuit).translate_cirq_to_qsim(cirq.QubitOrder.DEFAULT)
    options = qsimcirq.QSimOptions(max_fused_gate_size=fused, cpu_threads=THREADS).as_dict()
    options.update(c=native, s=1)
    return lambda: qsimcirq.qsim.qsim_simulate_fullstate(options, 0).view(np.complex64)


def aer(precision: str, text: str) -> Run:
    from qiskit_aer import AerSimulator

    circuit = load(text)
    circuit.save_statevector()
    backend = AerSimulator(method="statevector", precision=precision, max_parallel_threads=THREADS)
    return lambda: np.asarray(backend.run(circuit).result().get_statevector())


def qulacs(text: str) -> Run:
    import qulacs as ql
    from qulacs.circuit import QuantumCircuitOptimizer

    source = load(text)
    named = {"cx": ql.gate.CNOT, "cz": ql.gate.CZ, "swap": ql.gate.SWAP, "ccx": ql.gate.TOFFOLI}
    circuit = ql.QuantumCircuit(source.num_qubits)
    for op, qs in operations(source):
        circuit.add_gate(named[op.name](*qs) if op.name in named else ql.gate.DenseMatrix(qs, op.to_matrix()))

    def run() -> np.ndarray:
        fused = circuit.copy()
        QuantumCircuitOptimizer().optimize(fused, 2)
        state = ql.QuantumState(source.num_qubits)
        fused.update_quantum_state(state)
        return state.get_vector()

    return run


def lightning(dtype: type, text: str) -> Run:
    import pennylane as qml

    source = load(text)
    n = source.num_qubits
    named = {"cx": qml.CNOT, "cz": qml.CZ, "swap": qml.SWAP, "ccx": qml.Toffoli, "h": qml.Hadamard}
    named |= {"t": qml.T, "s": qml.S, "sx": qml.SX, "rx": qml.RX, "ry": qml.RY, "rz": qml.RZ, "u3": qml.U3}
    named |= {"cu1": qml.ControlledPhaseShift, "rxx": qml.IsingXX, "rzz": qml.IsingZZ}
    gates = [
        named[op.name](*map(float, op.params), wires=[n - 1 - q for q in qs])
        if op.name in named
        else qml.QubitUnitary(op.to_matrix(), wires=[n - 1 - q for q in reversed(qs)])
        for op, qs in operations(source)
    ]
    device = qml.device("lightning.qubit", wires=n, c_dtype=dtype)
    tape = qml.tape.QuantumScript(gates, [qml.state()])
    return lambda: device.execute(tape)


def prism(text: str) -> Run:
    import prism_q

    circuit = prism_q.parse_qasm(text.replace("cu1(", "cp("))
    return lambda: prism_q.simulate(circuit).backend(prism_q.BackendKind.statevector()).seed(1).state_vector()


def qcc_in_process(text: str) -> Run:
    """Unlike the peers, qcc parses the text inside the timed call."""
    import qcc

    return lambda: qcc.compile(text, device="cpu").state()


SIMULATORS: dict[str, Callable[[str], Run]] = {
    **{f"qsim-f{size}": partial(qsim, size) for size in (2, 3, 4, 5)},
    "prism-q": prism,
    "aer-f32": partial(aer, "single"),
    "aer-f64": partial(aer, "double"),
    "qulacs": qulacs,
    "lightning-f32": partial(lightning, np.complex64),
    "lightning-f64": partial(lightning, np.complex128),
    "qcc": qcc_in_process,
}


def infidelity(first: np.ndarray, second: np.ndarray) -> float:
    """1 - |<first|second>|^2 of the normalised states, summed in double precision a piece at a time."""
    sums = np.zeros(3, np.complex128)
    for start in range(0, len(first), 1 << 18):
        a, b = (state[start : start + (1 << 18)].astype(np.complex128) for state in (first, second))
        sums += np.vdot(a, b), np.vdot(a, a), np.vdot(b, b)
    return float(abs(1 - abs(sums[0]) ** 2 / (sums[1].real * sums[2].real)))


def measure(simulators: list[str], circuit: str, state: str, repeats: int) -> dict[str, Any]:
    """Each simulator's time on a circuit file, and how far its answer is from the state in a .npy file."""
    text, expected = Path(circuit).read_text(), np.load(state, mmap_mode="r").ravel()
    results = {}
    for name in simulators:
        seconds, result = best_call(SIMULATORS[name](text), repeats)
        results[name] = {"seconds": seconds, "infidelity": infidelity(np.ravel(result), expected)}
        del result
    return results
