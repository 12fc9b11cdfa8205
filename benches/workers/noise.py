"""Noisy circuits: exact expectations and shots under an Aer noise model, and a training step."""

from collections.abc import Callable
from typing import Any

import numpy as np
from timing import best_call

from workers.simulators import THREADS, operations

T1, T2, RY_TIME, CX_TIME = 100e3, 120e3, 50, 300
"""Nanoseconds. T2 exceeds T1, so relaxation is no mixture of unitaries and resets."""
RY_DEPOLARIZING, CX_DEPOLARIZING = 5e-4, 5e-3

Run = Callable[[], Any]


def bricks(n: int, depth: int, seed: int) -> Any:
    from qiskit import QuantumCircuit

    rng, circuit = np.random.default_rng(seed), QuantumCircuit(n)
    for layer in range(depth):
        for q in range(n):
            circuit.ry(rng.uniform(-1, 1), q)
            circuit.rz(rng.uniform(-3, 3), q)
        for q in range(layer % 2, n - 1, 2):
            circuit.cx(q, q + 1)
    return circuit


def noise_model(kind: str) -> Any:
    """`pauli` depolarises after RY and CX. `thermal` relaxes after both, and depolarises after CX."""
    from qiskit_aer.noise import NoiseModel, depolarizing_error, thermal_relaxation_error

    after_ry, after_cx = depolarizing_error(RY_DEPOLARIZING, 1), depolarizing_error(CX_DEPOLARIZING, 2)
    if kind == "thermal":
        after_ry, each = (thermal_relaxation_error(T1, T2, time) for time in (RY_TIME, CX_TIME))
        after_cx = after_cx.compose(each.tensor(each))
    model = NoiseModel()
    model.add_all_qubit_quantum_error(after_ry, "ry")
    model.add_all_qubit_quantum_error(after_cx, "cx")
    return model


def timed(run: Run, repeats: int) -> dict[str, Any]:
    """The first call, which imports and traces, does not count."""
    run()
    seconds, answer = best_call(run, repeats)
    return {"seconds": seconds, "answer": np.ravel(answer).astype(float).tolist()}


def exact(engine: str, n: int, seed: int, repeats: int) -> dict[str, Any]:
    """From a new simulator to the expectations of each Z, and of their product."""
    from qiskit.quantum_info import Pauli

    circuit, model = bricks(n, 12, seed), noise_model("thermal")
    observables = [*(Pauli("I" * (n - 1 - q) + "Z" + "I" * q) for q in range(n)), Pauli("Z" * n)]
    if engine == "qcc":
        from qcc.qiskit import Estimator

        def run() -> Any:
            estimator = Estimator(noise_model=model, precision="f32")
            return estimator.run([(circuit, observables)]).result()[0].data.evs
    else:
        from qiskit_aer import AerSimulator

        for observable in observables:
            circuit.save_expectation_value(observable, range(n), str(observable))

        def run() -> Any:
            aer = AerSimulator(method="density_matrix", precision="single", noise_model=model)
            data = aer.run(circuit).result().data()
            return [data[str(observable)] for observable in observables]

    return timed(run, repeats)


def ones(counts: dict[str, int]) -> Any:
    """How often each qubit is 1."""
    return np.average([list(map(int, bits[::-1])) for bits in counts], 0, list(counts.values()))


def qcc_shots(circuit: Any, kind: str, count: int) -> Run:
    from qcc.qiskit import Sampler

    measured, model = circuit.measure_all(inplace=False), noise_model(kind)

    def run() -> Any:
        sampler = Sampler(noise_model=model, precision="f32")
        return ones(sampler.run([measured], shots=count).result()[0].join_data().get_counts())

    return run


def aer_shots(circuit: Any, kind: str, count: int) -> Run:
    from qiskit_aer import AerSimulator

    measured = circuit.measure_all(inplace=False)
    branching = {"shot_branching_enable": True, "shot_branching_sampling_enable": True}
    aer = AerSimulator(method="statevector", precision="single", noise_model=noise_model(kind), **branching)
    return lambda: ones(aer.run(measured, shots=count).result().get_counts())


def qsim_shots(circuit: Any, kind: str, count: int) -> Run:
    import cirq
    import qsimcirq
    from qiskit.quantum_info import Kraus
    from qiskit_aer.noise import thermal_relaxation_error

    def relaxation(time: float) -> Any:
        return cirq.KrausChannel(Kraus(thermal_relaxation_error(T1, T2, time)).data)

    # Qiskit's depolarising parameter counts the identity among the errors, and Cirq's does not.
    after_ry = relaxation(RY_TIME) if kind == "thermal" else cirq.depolarize(RY_DEPOLARIZING * 3 / 4)
    after_cx, each = cirq.depolarize(CX_DEPOLARIZING * 15 / 16, 2), relaxation(CX_TIME)
    line, steps = cirq.LineQubit.range(circuit.num_qubits), []
    for op, numbers in operations(circuit):
        qubits = [line[q] for q in numbers]
        if op.name == "cx":
            steps += [cirq.CNOT(*qubits), after_cx(*qubits)]
            steps += each.on_each(qubits) if kind == "thermal" else []
        else:
            steps.append(getattr(cirq, op.name)(*op.params)(*qubits))
            steps += [after_ry(*qubits)] if op.name == "ry" else []
    noisy = cirq.Circuit(*steps, cirq.measure(*line, key="bits"))
    simulator = qsimcirq.QSimSimulator(qsimcirq.QSimOptions(max_fused_gate_size=3, cpu_threads=THREADS))
    return lambda: simulator.run(noisy, repetitions=count).measurements["bits"].mean(0)


def shots(engine: str, kind: str, n: int, count: int, seed: int, repeats: int) -> dict[str, Any]:
    """To how often each qubit is 1. qcc gets a new sampler for each run, so that its compilation counts."""
    make = {"qcc": qcc_shots, "aer": aer_shots, "qsim": qsim_shots}[engine]
    return timed(make(bricks(n, 10, seed), kind, count), repeats)


def training(engine: str, n: int, batch: int, seed: int, repeats: int) -> dict[str, Any]:
    """The gradient of four noisy layers, by `default.mixed`'s backpropagation or through `from_qnode`."""
    import pennylane as qml
    import torch

    @qml.qnode(qml.device("default.mixed", wires=n))
    def circuit(inputs: Any, w: Any) -> Any:
        qml.AngleEmbedding(inputs, range(n))
        for layer in w:
            for q in range(n):
                qml.Rot(*layer[q], q)
            for q in range(n):
                qml.CNOT([q, (q + 1) % n])
                qml.DepolarizingChannel(0.01, q)
                qml.AmplitudeDamping(0.005, (q + 1) % n)
        return qml.probs([0, n // 2])

    rng = np.random.default_rng(seed)
    x, w = (torch.tensor(rng.uniform(-1, 1, shape), dtype=torch.float32) for shape in ((batch, n), (4, n, 3)))
    if engine == "qcc":
        from qcc.torch import QuantumLayer

        model = QuantumLayer.from_qnode(circuit, {"w": tuple(w.shape)})
    else:
        model = qml.qnn.TorchLayer(circuit, {"w": tuple(w.shape)})
    model.load_state_dict({"w": w})
    return timed(lambda: torch.autograd.grad(model(x)[:, 0].log().mean(), model.w)[0].numpy(), repeats)
