"""Operations whose matrices are trained. Their own framework computes the matrix, and qcc takes it as a
value."""

import functools
import itertools
import sys
import warnings
from typing import Any

import numpy as np
import pennylane as qml

from ._gates import TimeEvolution, TrainedUnitary
from ._operations import WIDEST_TRAINED_MATRIX

# Each step makes one more order of derivatives right, and qcc gives five.
_NEWTON_STEPS = 5


def trained_unitary(op: Any) -> Any:
    matrix = _block_encoding(op) if type(op) is qml.BlockEncode else op.matrix()
    # Either kind keeps any tracers among the hyperparameters out of the run. A refusal still names the
    # operation.
    unitary = (TrainedUnitary if can_train(op) else qml.QubitUnitary)(matrix, wires=op.wires)
    unitary.name = op.name
    return unitary


def can_train(op: Any) -> bool:
    is_detached = (
        op.name == "BlockEncode" and qml.math.get_interface(*op.data) == "torch" and not _keeps_gradient()
    )
    return len(op.wires) <= WIDEST_TRAINED_MATRIX and not is_detached


@functools.cache
def _keeps_gradient() -> bool:
    """Whether `BlockEncode` keeps that of a tensor. In PennyLane 0.45 it copies the tensor, and so detaches
    it."""
    tensor = sys.modules["torch"].ones((), requires_grad=True)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return bool(qml.math.array(tensor).requires_grad)


def _adjoint(matrix: Any) -> Any:
    return qml.math.conj(qml.math.swapaxes(matrix, -1, -2))


def _like(constant: Any, matrix: Any) -> Any:
    return qml.math.cast_like(qml.math.convert_like(constant, matrix), matrix)


def _block_encoding(op: Any) -> Any:
    """PennyLane's matrix, whose own derivative is wrong or NaN where singular values repeat."""
    block, size = op.data[0], 2 ** len(op.wires)
    rows, columns = block.shape
    top = [block, _root(_like(np.eye(rows), block) - block @ _adjoint(block))]
    bottom = [_root(_like(np.eye(columns), block) - _adjoint(block) @ block), -_adjoint(block)]
    corner = qml.math.concatenate([qml.math.concatenate(each, axis=1) for each in (top, bottom)], axis=0)
    padding = np.eye(size, rows + columns)
    return _like(padding, corner) @ corner @ _like(padding.T, corner) + _like(
        np.eye(size) - padding @ padding.T, corner
    )


def _root(square: Any) -> Any:
    """The root of a positive matrix. Newton's steps from the constant root leave its value, and carry
    derivatives."""
    values, vectors = qml.math.linalg.eigh(qml.math.detach(square))
    roots = qml.math.sqrt(qml.math.abs(values))
    sums = roots[:, None] + roots[None, :]
    inverses = (sums > 1e-6) / (sums + (sums <= 1e-6))
    root = vectors * roots @ _adjoint(vectors)
    for _ in range(_NEWTON_STEPS):
        root = root + vectors @ (_adjoint(vectors) @ (square - root @ root) @ vectors * inverses) @ _adjoint(
            vectors
        )
    return root


def basis_rotation(op: Any) -> list[Any]:
    """PennyLane's decomposition drops the gradient. So the matrix is a constant times exp(K), where the value
    of K is 0. The evolution is the Jordan-Wigner form of the sum of K[q, p] times the hop from orbital q to
    p."""
    fixed, wires = qml.math.detach(op.data[0]), op.wires
    change = power = logarithm = _adjoint(fixed) @ (op.data[0] - fixed)
    for order in range(2, _NEWTON_STEPS + 1):
        power = -power @ change
        logarithm = logarithm + power / order
    real, imaginary = qml.math.real(logarithm.T), qml.math.imag(logarithm.T + 0j)
    summands = [(-2 * imaginary[p, p], qml.Projector([1], wire)) for p, wire in enumerate(wires)]
    for p, q in itertools.combinations(range(len(wires)), 2):
        weights = {"XY": -real[p, q], "YX": real[p, q], "XX": -imaginary[p, q], "YY": -imaginary[p, q]}
        for ends, weight in weights.items():
            letters = zip(wires[p : q + 1], ("Z" * (q - p - 1)).join(ends), strict=True)
            summands.append((weight, qml.pauli.PauliWord(dict(letters)).operation()))
    evolution = TimeEvolution(0.5, [each for _, each in summands], [weight for weight, _ in summands])
    return [*qml.BasisRotation(wires, fixed).decomposition(), evolution]
