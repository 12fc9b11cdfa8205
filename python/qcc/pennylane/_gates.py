"""The operations that become one gate of a circuit: PennyLane's own, and two that preprocessing makes."""

from collections.abc import Hashable, Sequence
from typing import Any

import pennylane as qml
from pennylane.ops.functions import bind_new_parameters

# By exact type: a subclass may mean something else.
GATES = {
    qml.PauliX: "x",
    qml.PauliY: "y",
    qml.PauliZ: "z",
    qml.Hadamard: "h",
    qml.S: "s",
    qml.T: "t",
    qml.SX: "sx",
    qml.RX: "rx",
    qml.RY: "ry",
    qml.RZ: "rz",
    qml.PhaseShift: "p",
    qml.U1: "p",
    qml.U2: "u2",
    qml.U3: "u3",
    qml.Rot: "rot",
    qml.CNOT: "cx",
    qml.CZ: "cz",
    qml.CRX: "crx",
    qml.CRY: "cry",
    qml.CRZ: "crz",
    qml.ControlledPhaseShift: "cp",
    qml.Toffoli: "ccx",
    qml.SWAP: "swap",
    qml.ISWAP: "iswap",
    qml.IsingXX: "rxx",
    qml.IsingYY: "ryy",
    qml.IsingZZ: "rzz",
    qml.SingleExcitation: "single_excitation",
    qml.DoubleExcitation: "double_excitation",
}


class TimeEvolution(qml.operation.Operation):
    """exp(-i t H). Unlike PennyLane's forms of it, it has the real time as its first parameter.

    H is the sum of constant operators. Further parameters are their real weights, if there are any. With
    `trotter`, the steps and the order of a Trotter product, it is that product of the operators in turn.
    """

    def __init__(
        self, time: Any, operators: Sequence[Any], weights: Sequence[Any] = (), trotter: Any = None
    ) -> None:
        self.hyperparameters.update(operators=tuple(operators), trotter=trotter)
        super().__init__(time, *weights, wires=qml.wires.Wires.all_wires([each.wires for each in operators]))

    @property
    def ndim_params(self) -> tuple[int, ...]:
        return (0,) * len(self.data)

    def matrix(self, wire_order: Any = None) -> Any:
        operators = self.hyperparameters["operators"]
        with qml.QueuingManager.stop_recording():
            total = qml.dot(self.data[1:] or [1.0] * len(operators), operators)
            if (trotter := self.hyperparameters["trotter"]) and len(operators) > 1:
                # PennyLane's product of the first order begins with the last summand.
                summands = total.operands[::-1] if trotter[1] == 1 else total.operands
                product = qml.TrotterProduct(qml.sum(*summands), -self.data[0], *trotter)
                return qml.matrix(product, wire_order or self.wires)
            return qml.ops.Evolution(total, self.data[0]).matrix(wire_order or self.wires)

    def map_wires(self, wire_map: dict[Hashable, Hashable]) -> "TimeEvolution":
        operators = [each.map_wires(wire_map) for each in self.hyperparameters["operators"]]
        return TimeEvolution(self.data[0], operators, self.data[1:], self.hyperparameters["trotter"])


@bind_new_parameters.register
def _bind_evolution(op: TimeEvolution, data: Sequence[Any]) -> TimeEvolution:
    return TimeEvolution(data[0], op.hyperparameters["operators"], data[1:], op.hyperparameters["trotter"])


class TrainedUnitary(qml.operation.Operation):
    """A `QubitUnitary` whose entries are among a program's values."""

    num_params = 1
    ndim_params = (2,)

    @staticmethod
    def compute_matrix(matrix: Any) -> Any:
        return matrix
