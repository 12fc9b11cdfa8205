"""The exact distribution of a circuit's classical outcomes, as the outputs of a circuit."""

from collections.abc import Sequence
from typing import Any

from qiskit import QuantumCircuit

from .._bits import Bits
from .._circuit import Circuit
from ._circuit import to_circuit
from ._final import final_measurements, stored_bits
from ._runner import Runner


class Outcomes:
    """An outcome is the integer that `SamplerQNN` reads from a shot."""

    def __init__(self, source: QuantumCircuit, runner: Runner) -> None:
        self.source = source = source if source.num_clbits else source.measure_all(inplace=False)
        self._runner = runner
        finals = {source.data[final.place].clbits[0]: final for final in final_measurements(source)}
        measured = {
            clbit: source.find_bit(source.data[final.place].qubits[0]).index
            for clbit, final in finals.items()
        }
        shown = _shown_bits(source, measured)
        changing = measured.keys() if measured.keys() >= set(shown) else stored_bits(source)
        # The other bits stay 0, and need no outputs.
        self._places = [place for place, clbit in enumerate(shown) if clbit in changing]
        self._bits = [(source.find_bit(shown[at]).index, measured.get(shown[at])) for at in self._places]
        self._skipped = {place for final in finals.values() for place in (final.place, *final.delays)}

    @property
    def count(self) -> int:
        """Their probabilities are the last outputs."""
        return 1 << len(self._bits)

    def integers(self) -> list[int]:
        """The outcome of each of those outputs."""
        found = [0]
        for place in self._places:
            found += [each | 1 << place for each in found]
        return found

    def write(self, source: QuantumCircuit, trained: Sequence[Any]) -> Circuit:
        """`source` is the circuit itself, perhaps with some parameters assigned."""
        circuit = to_circuit(
            source, flat=True, noise=self._runner.noise, skipped=self._skipped, trained=trained
        )
        qubits = [self._copy(circuit, bit) if qubit is None else qubit for bit, qubit in self._bits]
        for _, qubit in self._bits:
            if qubit is not None and (noise := self._runner.measurement_noise):
                noise.add(circuit, qubit)
        if qubits:
            circuit.probs(qubits)
        else:
            circuit.expect("I", [0])
        return circuit

    def _copy(self, circuit: Circuit, bit: int) -> int:
        """Outputs read only qubits, so a new one takes the value of the bit."""
        [qubit] = circuit.add_qubits(1)
        with circuit.if_(Bits([bit])):
            if self._runner.model is None:
                circuit.x(qubit)
            else:
                # The model would add its error to an X.
                circuit.channel("bit_flip", [1.0], [qubit])
        return qubit


def _shown_bits(source: QuantumCircuit, measured: dict[Any, int]) -> list[Any]:
    """The least significant first. `measured` has the qubit of each final measurement."""
    registers = [register for register in source.cregs if register.name == "meas"] or source.cregs
    shown = [clbit for register in registers for clbit in register] if registers else list(source.clbits)
    if source.layout is not None and list(map(measured.get, shown)) == list(range(source.num_qubits)):
        # A whole device is measured, and SamplerQNN goes back to the qubits from before transpiling.
        return [shown[qubit] for qubit in source.layout.final_index_layout()]
    return shown
