"""Trains the digits classifier with and without a real device's noise, and plots the accuracies.

    python examples/noisy_digits.py [--backend FakeManilaV2] [--strengths 1 4 16 32 64] [--plot noise.png]

The calibration is the snapshot that one of Qiskit's fake back ends ships, so no account is needed. Each of
the device's qubits is used, so choose a small one. The errors are those of its gates: as in Aer, readout
errors spoil shots and not expectations. `pip install ".[examples]"` in a checkout adds what it needs.
"""

import argparse
from pathlib import Path

import torch
from digits import accuracy, load, train
from matplotlib.figure import Figure
from qiskit import QuantumCircuit, transpile
from qiskit.circuit import ParameterVector
from qiskit.providers import BackendV2
from qiskit.transpiler import InstructionProperties
from qiskit_aer.noise import NoiseModel
from qiskit_ibm_runtime import fake_provider
from torch import nn

from qcc.torch import QuantumLayer


def device_circuit(backend: BackendV2, layers: int) -> QuantumCircuit:
    """The circuit of digits.py along the device's couplings, in its own gates: only those have errors."""
    n = backend.num_qubits
    x, w = ParameterVector("x", n), ParameterVector("w", layers * n * 3)
    angles = iter(w)
    circuit = QuantumCircuit(n)
    for qubit in range(n):
        circuit.rx(x[qubit], qubit)
    for _ in range(layers):
        for qubit in range(n):
            circuit.u(next(angles), next(angles), next(angles), qubit)
        for pair in sorted({tuple(sorted(edge)) for edge in backend.coupling_map}):
            circuit.cz(*pair)
    return transpile(circuit, backend, initial_layout=list(range(n)), optimization_level=1, seed_transpiler=0)


def device_noise(name: str, strength: float) -> NoiseModel:
    """The device's noise if each gate erred this many times as often, and took this many times as long."""
    backend = getattr(fake_provider, name)()
    for gate in backend.operation_names:
        for qubits, calibration in list(backend.target[gate].items()):
            if calibration and calibration.error:
                error = min(1.0, strength * calibration.error)
                scaled = InstructionProperties(strength * calibration.duration, error)
                backend.target.update_instruction_properties(gate, qubits, scaled)
    return NoiseModel.from_backend(backend, readout_error=False)


def classifier(circuit: QuantumCircuit, noise: NoiseModel | None, device: str | None) -> nn.Module:
    """Every classifier starts from the same weights, and then sees the same batches."""
    torch.manual_seed(0)
    quantum = QuantumLayer(
        circuit,
        params=["w"],
        expect=[f"Z{qubit}" for qubit in range(circuit.num_qubits)],
        init=lambda w: nn.init.normal_(w, std=0.3),
        noise=noise,
        device=device,
    )
    return nn.Sequential(nn.Linear(64, circuit.num_qubits), quantum, nn.Linear(circuit.num_qubits, 10))


def plot(rows: list[tuple[float, float, float]], title: str, path: Path) -> None:
    strengths, without_noise, with_noise = zip(*rows, strict=True)
    figure = Figure(figsize=(6, 3.5), layout="constrained")
    axes = figure.subplots()
    axes.plot(strengths, with_noise, "o-", label="trained with that noise")
    axes.plot(strengths, without_noise, "s--", label="trained without noise")
    axes.set_xscale("symlog", linthresh=1, linscale=0.3)
    axes.set_xticks(strengths, [f"{strength:g}" for strength in strengths])
    axes.minorticks_off()
    axes.yaxis.set_major_formatter("{x:.0%}")
    axes.set(
        xlabel="noise, in multiples of the device's", ylabel="held-out accuracy", title=title, ylim=(0, 1)
    )
    axes.legend(loc="lower left")
    figure.savefig(path, dpi=150)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--backend", default="FakeManilaV2", help="one of qiskit_ibm_runtime.fake_provider")
    parser.add_argument("--strengths", type=float, nargs="+", default=[1, 4, 16, 32, 64])
    parser.add_argument("--layers", type=int, default=2)
    parser.add_argument("--epochs", type=int, default=10)
    parser.add_argument("--batch", type=int, default=32)
    parser.add_argument("--device", help="auto, cpu, gpu or gpu:N")
    parser.add_argument("--plot", type=Path, default=Path("noise.png"))
    args = parser.parse_args()

    backend = getattr(fake_provider, args.backend)()
    circuit = device_circuit(backend, args.layers)
    images, held_out_images, labels, held_out_labels = load()
    ideal = classifier(circuit, None, args.device)
    train(ideal, images, labels, args.epochs, args.batch)
    best = accuracy(ideal, held_out_images, held_out_labels)

    rows = [(0.0, best, best)]
    for strength in sorted(args.strengths):
        noise = device_noise(args.backend, strength)
        moved = classifier(circuit, noise, args.device)
        moved.load_state_dict(ideal.state_dict())
        adapted = classifier(circuit, noise, args.device)
        train(adapted, images, labels, args.epochs, args.batch)
        rows.append(
            (strength, *(accuracy(each, held_out_images, held_out_labels) for each in (moved, adapted)))
        )

    plot(rows, f"Digits on {backend.name}", args.plot)
    print(f"held-out accuracy of {len(held_out_labels)} images on {backend.name}")
    print("noise  trained without it  trained with it")
    for strength, without_noise, with_noise in rows:
        print(f"{strength:5g}  {without_noise:18.1%}  {with_noise:15.1%}")
    print(f"plot: {args.plot}")


if __name__ == "__main__":
    main()
