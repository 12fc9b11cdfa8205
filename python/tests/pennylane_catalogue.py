"""An example of each class of operator and measurement in PennyLane.

An example is a function of `x`, a number or a batch of them in any framework, and of a list of wires.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pennylane as qml
import pennylane.ftqc
from pennylane import math
from pennylane.drawer.label import LabelledOp
from pennylane.fourier.mark import MarkedOp
from pennylane.ops.qubit.special_unitary import TmpPauliRot
from pennylane.templates.core import CollectedSubroutine, Subroutine
from scipy.sparse import csr_matrix
from scipy.stats import unitary_group


class Example(NamedTuple):
    wires: int
    make: Callable
    scrambled: int | None = None
    """How many of the first wires may be in any state. The others must be 0."""


def classes(base):
    """Every subclass that PennyLane has defined."""
    for kind in base.__subclasses__():
        if kind.__module__.startswith("pennylane.") and "<locals>" not in kind.__qualname__:
            yield kind
            yield from classes(kind)


def like(constant, x):
    return constant if math.get_interface(x) == "numpy" else math.convert_like(constant, x)


def array(x, *shape):
    """Small numbers that all depend on x, after its batch axis."""
    slopes = np.cos(np.arange(1.0, np.prod(shape) + 1)).reshape(shape)
    return math.reshape(x, (*math.shape(x), *[1] * len(shape))) * like(slopes, x) + like(0.2 * slopes**2, x)


def ket(x, size):
    vector = (array(x, size) + 1.0) * math.exp(1j * array(x, size))
    return vector / math.sqrt(math.sum(math.abs(vector) ** 2, axis=-1, keepdims=True))


def fixed_hermitian(size):
    matrix = unitary_group.rvs(size, random_state=size)
    return (matrix + matrix.conj().T) / 2


def hermitian(x, size):
    matrix = array(x, size, size)
    return matrix + math.swapaxes(matrix, -1, -2) + like(fixed_hermitian(size), x)


def orbitals(x):
    left, right = (like(unitary_group.rvs(3, random_state=seed), x) for seed in (1, 2))
    return (left * math.exp(1j * array(x, 3))) @ right


def ising(w):
    return qml.Hamiltonian([0.7, -0.4, 0.3], [qml.X(w[0]) @ qml.X(w[1]), qml.Z(w[0]), qml.Y(w[1])])


def weighted(x, *operators):
    return qml.Hamiltonian([x * (1 + place) for place in range(len(operators))], operators)


def block(weights, wires):
    qml.CNOT(wires)
    qml.RY(weights[0], wires[0])
    qml.RX(weights[1], wires[1])


def step(time, wires):
    qml.RX(time, wires[0])
    qml.IsingZZ(time, wires)


def allocating(x, w, **options):
    with qml.allocate(1, **options) as [spare]:
        for _ in range(2):
            qml.CNOT([w[0], spare])
            qml.CRX(x, [spare, w[1]])


def feedback(x, w):
    qml.cond(qml.measure(w[0], reset=True), qml.RX, qml.RY)(x, w[1])


def pulse(x, w):
    hamiltonian = qml.pulse.constant * qml.X(w[0]) + qml.Z(w[0]) @ qml.Y(w[1])
    return qml.evolve(hamiltonian)([x], 0.4, atol=1e-11, rtol=1e-11)


def gate(name):
    kind = getattr(qml, name)
    return Example(
        kind.num_wires, lambda x, w: kind(*[x * (1 + n / 2) for n in range(kind.num_params)], wires=w)
    )


U2 = unitary_group.rvs(4, random_state=1)
BITS = ["01", "11", "10", "00"]
MPS = [np.eye(2) / np.sqrt(2), np.array([[[0.6, 0], [0, 0.8]], [[0, 1.0], [0, 0]]]), np.eye(2)]

GATES = """
    PauliX PauliY PauliZ Hadamard S T SX SWAP ISWAP SISWAP ECR CNOT CY CZ CH CCZ CSWAP Toffoli QubitCarry
    QubitSum RX RY RZ PhaseShift Rot U1 U2 U3 CRX CRY CRZ CRot ControlledPhaseShift CPhaseShift00
    CPhaseShift10 IsingXX IsingXY IsingYY IsingZZ PSWAP SingleExcitation SingleExcitationMinus
    SingleExcitationPlus DoubleExcitation DoubleExcitationMinus DoubleExcitationPlus OrbitalRotation
    CPhaseShift01 FermionicSWAP
"""

# A name is that of a class, perhaps with words after it that tell its examples apart.
OPERATIONS = {name: gate(name) for name in GATES.split()} | {
    name: Example(*fields)
    for name, fields in {
        "Identity": (2, lambda x, w: qml.Identity(w)),
        "GlobalPhase": (1, lambda x, w: qml.GlobalPhase(x)),
        "Barrier": (2, lambda x, w: qml.Barrier(w)),
        "Snapshot": (1, lambda x, w: qml.Snapshot()),
        "WireCut": (1, lambda x, w: qml.WireCut(w)),
        "MultiRZ": (3, lambda x, w: qml.MultiRZ(x, w)),
        "PauliRot": (3, lambda x, w: qml.PauliRot(x, "XIY", w)),
        "TmpPauliRot": (2, lambda x, w: TmpPauliRot(x, "ZY", w)),
        "PCPhase": (2, lambda x, w: qml.PCPhase(x, 3, w)),
        "RotXZX": (1, lambda x, w: qml.ftqc.RotXZX(x, 2 * x, -x, w)),
        "MultiControlledX": (4, lambda x, w: qml.MultiControlledX(w, [1, 0, 1])),
        "IntegerComparator": (3, lambda x, w: qml.IntegerComparator(2, wires=w)),
        "QubitUnitary": (2, lambda x, w: qml.QubitUnitary(qml.IsingXY.compute_matrix(x), w)),
        "QubitUnitary sparse": (2, lambda x, w: qml.QubitUnitary(csr_matrix(U2), w)),
        "ControlledQubitUnitary": (
            2,
            lambda x, w: qml.ControlledQubitUnitary(qml.RX.compute_matrix(x), w, [0]),
        ),
        "DiagonalQubitUnitary": (2, lambda x, w: qml.DiagonalQubitUnitary(math.exp(1j * array(x, 4)), w)),
        "BlockEncode": (2, lambda x, w: qml.BlockEncode(array(x, 2, 2) / 2, w)),
        "SpecialUnitary": (2, lambda x, w: qml.SpecialUnitary(array(x, 15) / 3, w)),
        # Operator arithmetic.
        "Adjoint": (1, lambda x, w: qml.adjoint(qml.RX(x, w) @ qml.S(w))),
        "AdjointOperation": (2, lambda x, w: qml.adjoint(qml.PSWAP(x, w))),
        "Controlled": (3, lambda x, w: qml.ctrl(qml.RX(x, w[0]) @ qml.H(w[0]), w[1:], [0, 1])),
        "ControlledOp": (4, lambda x, w: qml.ctrl(qml.RY(x, w[0]), w[1:3], work_wires=w[3]), 3),
        "Pow": (1, lambda x, w: qml.pow(qml.RX(x, w) @ qml.T(w), 3)),
        "PowOperation": (1, lambda x, w: qml.pow(qml.RY(x, w), 1.5)),
        "PowOperation by its exponent": (1, lambda x, w: qml.pow(qml.RY(0.8, w), x)),
        "PowOperation of a fixed gate": (1, lambda x, w: qml.pow(qml.X(w), x)),
        "Prod": (2, lambda x, w: qml.prod(qml.RX(x, w[0]), qml.CNOT(w), qml.RY(x, w[1]))),
        "SProd": (1, lambda x, w: qml.s_prod(math.exp(1j * x), qml.RX(x, w))),
        "Sum": (1, lambda x, w: qml.sum(0.6 * qml.X(w), 0.8 * qml.Z(w))),
        "LinearCombination": (1, lambda x, w: qml.Hamiltonian([0.6, 0.8], [qml.X(w), qml.Y(w)])),
        "Exp": (2, lambda x, w: qml.exp(qml.X(w[0]) @ qml.Y(w[1]), 1j * x)),
        "Exp of a sum": (2, lambda x, w: qml.exp(ising(w), -1j * x)),
        "Exp of a multiple": (1, lambda x, w: qml.exp(qml.s_prod(1j * x, qml.Y(w)))),
        "Exp by a real factor": (
            2,
            lambda x, w: qml.exp(1j * qml.X(w[0]) + 0.5j * qml.Z(w[0]) @ qml.Z(w[1]), x),
        ),
        "Evolution": (2, lambda x, w: qml.evolve(ising(w), x)),
        "Evolution of a matrix": (2, lambda x, w: qml.evolve(qml.Hermitian(fixed_hermitian(4), w), x)),
        "Evolution of commuting terms": (
            2,
            lambda x, w: qml.evolve(qml.s_prod(x, qml.X(w[0])) + qml.Y(w[1]), 0.6),
        ),
        "Evolution by its generator": (1, lambda x, w: qml.evolve(qml.s_prod(x, qml.X(w)) + qml.Y(w), 0.6)),
        "ChangeOpBasis": (2, lambda x, w: qml.change_op_basis(qml.CRY(x, w), qml.RX(x, w[0]))),
        "LabelledOp": (1, lambda x, w: LabelledOp(qml.RX(x, w), "label")),
        "MarkedOp": (1, lambda x, w: MarkedOp(qml.RX(x, w), "mark")),
        "SubroutineOp": (2, lambda x, w: Subroutine(step).operator(x, w)),
        "CollectedSubroutine": (2, lambda x, w: CollectedSubroutine("name", [qml.RX(x, w[0]), qml.CNOT(w)])),
        # States.
        "BasisState": (3, lambda x, w: qml.BasisState(like(np.array([1, 0, 1]), x), w), 0),
        "BasisEmbedding": (3, lambda x, w: qml.BasisEmbedding(like(np.array([0, 1, 1]), x), w), 0),
        "StatePrep": (2, lambda x, w: qml.StatePrep(ket(x, 4), w), 0),
        "AmplitudeEmbedding": (2, lambda x, w: qml.AmplitudeEmbedding(array(x, 3), w, pad_with=0.5), 0),
        "MottonenStatePreparation": (2, lambda x, w: qml.MottonenStatePreparation(ket(x, 4), w), 0),
        "MultiplexerStatePreparation": (2, lambda x, w: qml.MultiplexerStatePreparation(ket(x, 4), w), 0),
        "ArbitraryStatePreparation": (2, lambda x, w: qml.ArbitraryStatePreparation(array(x, 6), w), 0),
        "QROMStatePreparation": (4, lambda x, w: qml.QROMStatePreparation(U2[0], w[:2], w[2:]), 0),
        "SumOfSlatersPrep": (3, lambda x, w: qml.SumOfSlatersPrep(ket(x, 2), w, (1, 6)), 0),
        "MPSPrep": (4, lambda x, w: qml.MPSPrep(MPS, w[:3], w[3:], right_canonicalize=True), 0),
        "Superposition": (3, lambda x, w: qml.Superposition(ket(x, 2), [[1, 1], [0, 1]], w[:2], w[2]), 0),
        "CosineWindow": (3, lambda x, w: qml.CosineWindow(w), 0),
        "GraphStatePrep": (
            2,
            lambda x, w: qml.ftqc.GraphStatePrep(qml.ftqc.generate_lattice([2], "chain").graph, wires=w),
            0,
        ),
        # Embeddings and layers.
        "AngleEmbedding": (3, lambda x, w: qml.AngleEmbedding(array(x, 2), w, "Y")),
        "IQPEmbedding": (3, lambda x, w: qml.IQPEmbedding(array(x, 3), w)),
        "QAOAEmbedding": (2, lambda x, w: qml.QAOAEmbedding(array(x, 2), array(x, 1, 3), w)),
        "BasicEntanglerLayers": (3, lambda x, w: qml.BasicEntanglerLayers(array(x, 2, 3), w)),
        "StronglyEntanglingLayers": (3, lambda x, w: qml.StronglyEntanglingLayers(array(x, 1, 3, 3), w)),
        "RandomLayers": (2, lambda x, w: qml.RandomLayers(array(x, 1, 4), w, seed=3)),
        "SimplifiedTwoDesign": (2, lambda x, w: qml.SimplifiedTwoDesign(array(x, 2), array(x, 1, 1, 2), w)),
        "GateFabric": (4, lambda x, w: qml.GateFabric(array(x, 1, 1, 2), w, np.array([1, 1, 0, 0])), 0),
        "ParticleConservingU1": (
            2,
            lambda x, w: qml.ParticleConservingU1(array(x, 1, 1, 2), w, np.array([1, 0])),
            0,
        ),
        "ParticleConservingU2": (
            2,
            lambda x, w: qml.ParticleConservingU2(array(x, 1, 3), w, np.array([1, 0])),
            0,
        ),
        "ArbitraryUnitary": (1, lambda x, w: qml.ArbitraryUnitary(array(x, 3), w)),
        "IQP": (2, lambda x, w: qml.IQP(array(x, 2), 2, [[[0]], [[0, 1]]])),
        "MPS": (3, lambda x, w: qml.MPS(w, 2, block, 2, array(x, 2, 2))),
        "TTN": (4, lambda x, w: qml.TTN(w, 2, block, 2, array(x, 3, 2))),
        "MERA": (4, lambda x, w: qml.MERA(w, 2, block, 2, array(x, 5, 2))),
        "TwoLocalSwapNetwork": (
            3,
            lambda x, w: qml.templates.TwoLocalSwapNetwork(
                w, lambda index, wires, param: qml.CRY(param, wires), array(x, 3)
            ),
        ),
        # Chemistry and evolution.
        "FermionicSingleExcitation": (3, lambda x, w: qml.FermionicSingleExcitation(x, w)),
        "FermionicDoubleExcitation": (4, lambda x, w: qml.FermionicDoubleExcitation(x, w[:2], w[2:])),
        "AllSinglesDoubles": (
            4,
            lambda x, w: qml.AllSinglesDoubles(array(x, 2), w, np.array([1, 1, 0, 0]), [w[::2]], [w]),
            0,
        ),
        "UCCSD": (3, lambda x, w: qml.UCCSD(array(x, 1), w, [w], init_state=np.array([1, 0, 0])), 0),
        "kUpCCGSD": (4, lambda x, w: qml.kUpCCGSD(array(x, 1, 6), w, init_state=np.array([1, 1, 0, 0])), 0),
        "BasisRotation": (3, lambda x, w: qml.BasisRotation(w, orbitals(x))),
        "ApproxTimeEvolution": (2, lambda x, w: qml.ApproxTimeEvolution(ising(w), x, 2)),
        "CommutingEvolution": (
            2,
            lambda x, w: qml.CommutingEvolution(weighted(0.4, qml.X(w[0]), qml.Y(w[1])), x),
        ),
        "QDrift": (2, lambda x, w: qml.QDrift(ising(w), x, 3, seed=1)),
        "TrotterProduct": (2, lambda x, w: qml.TrotterProduct(ising(w), x, order=2)),
        "TrotterProduct by its terms": (
            1,
            lambda x, w: qml.TrotterProduct(weighted(x, qml.X(w), qml.Y(w)), 0.6),
        ),
        "TrotterizedQfunc": (2, lambda x, w: qml.trotterize(step)(x, wires=w)),
        # Arithmetic and memories.
        "Adder": (4, lambda x, w: qml.Adder(2, w[:2], 3, w[2:]), 1),
        "PhaseAdder": (2, lambda x, w: qml.PhaseAdder(3, w)),
        "SemiAdder": (5, lambda x, w: qml.SemiAdder(w[:2], w[2:4], w[4:]), 4),
        "Multiplier": (4, lambda x, w: qml.Multiplier(3, w[:2], work_wires=w[2:]), 2),
        "OutAdder": (4, lambda x, w: qml.OutAdder(w[:1], w[1:2], w[2:])),
        "OutMultiplier": (4, lambda x, w: qml.OutMultiplier(w[:1], w[1:2], w[2:])),
        "OutPoly": (4, lambda x, w: qml.OutPoly(lambda a, b: a + 2 * a * b, [w[:1], w[1:2]], w[2:])),
        "ModExp": (5, lambda x, w: qml.ModExp(w[:1], w[1:3], 3, work_wires=w[3:]), 3),
        "TemporaryAND": (3, lambda x, w: qml.TemporaryAND(w, (1, 0)), 2),
        "QROM": (4, lambda x, w: qml.QROM(BITS, w[:2], w[2:], None), 2),
        "SelectOnlyQRAM": (4, lambda x, w: qml.SelectOnlyQRAM(BITS, w[:2], w[2:]), 2),
        "BBQRAM": (7, lambda x, w: qml.BBQRAM(BITS[:2], w[:1], w[1:3], w[3:]), 1),
        "HybridQRAM": (8, lambda x, w: qml.HybridQRAM(["0", "1", "1", "0"], w[:2], w[2:3], w[3:], 1), 2),
        # Other subroutines.
        "QFT": (3, lambda x, w: qml.QFT(w)),
        "AQFT": (4, lambda x, w: qml.AQFT(1, w)),
        "Permute": (3, lambda x, w: qml.Permute([w[2], w[0], w[1]], w)),
        "FlipSign": (2, lambda x, w: qml.FlipSign([1, 0], w)),
        "GroverOperator": (3, lambda x, w: qml.GroverOperator(w)),
        "Reflection": (2, lambda x, w: qml.Reflection(qml.RY(x, w[0]) @ qml.H(w[1]), x)),
        "AmplitudeAmplification": (
            2,
            lambda x, w: qml.AmplitudeAmplification(qml.RY(x, w[0]) @ qml.H(w[1]), qml.CZ(w)),
        ),
        "ControlledSequence": (3, lambda x, w: qml.ControlledSequence(qml.RX(x, w[0]), w[1:])),
        "ControlledSequence of an evolution": (
            4,
            lambda x, w: qml.ControlledSequence(qml.evolve(ising(w), x), w[2:]),
        ),
        "QuantumPhaseEstimation": (
            3,
            lambda x, w: qml.QuantumPhaseEstimation(qml.RX(x, w[0]), estimation_wires=w[1:]),
        ),
        "QuantumPhaseEstimation of an evolution": (
            4,
            lambda x, w: qml.QuantumPhaseEstimation(qml.evolve(ising(w), x), estimation_wires=w[2:]),
        ),
        "QuantumMonteCarlo": (
            4,
            lambda x, w: qml.QuantumMonteCarlo(np.array([0.3, 0.7]), lambda i: 0.2 + i / 2, w[:2], w[2:]),
        ),
        "HilbertSchmidt": (2, lambda x, w: qml.HilbertSchmidt(qml.RZ(x, w[1]), qml.H(w[0]))),
        "LocalHilbertSchmidt": (
            4,
            lambda x, w: qml.LocalHilbertSchmidt(qml.CRY(x, w[2:]), qml.CZ(w[:2])),
        ),
        "Select": (3, lambda x, w: qml.Select([qml.RX(x, w[0]), qml.Y(w[0]), qml.RZ(x, w[0])], w[1:])),
        "SelectPauliRot": (3, lambda x, w: qml.SelectPauliRot(array(x, 4), w[:2], w[2], "Y")),
        "PrepSelPrep": (
            2,
            lambda x, w: qml.PrepSelPrep(qml.Hamiltonian([x, 0.5], [qml.X(w[0]), qml.Z(w[0])]), w[1:]),
        ),
        "Qubitization": (
            2,
            lambda x, w: qml.Qubitization(qml.Hamiltonian([x, 0.5], [qml.X(w[0]), qml.Z(w[0])]), w[1:]),
        ),
        "FABLE": (3, lambda x, w: qml.FABLE(array(x, 2, 2), w)),
        "QSVT": (
            2,
            lambda x, w: qml.QSVT(
                qml.BlockEncode(U2.real[:2, :2], w), [qml.PCPhase(x * n, 2, w) for n in (1, 2, 3)]
            ),
        ),
        "GQSP": (2, lambda x, w: qml.GQSP(qml.RX(0.4, w[0]), array(x, 3, 2), w[1])),
    }.items()
}

# PennyLane defines no batch of these, so the gate before them takes the batch.
UNBATCHED = """
    BlockEncode MultiplexerStatePreparation ArbitraryStatePreparation Superposition SumOfSlatersPrep IQP MPS
    TTN MERA RandomLayers SimplifiedTwoDesign GateFabric ParticleConservingU1 ParticleConservingU2 FABLE GQSP
    TwoLocalSwapNetwork FermionicSingleExcitation FermionicDoubleExcitation AllSinglesDoubles UCCSD kUpCCGSD
    BasisRotation PrepSelPrep Qubitization
""".split()
UNBATCHED.append("TrotterProduct by its terms")

# These are several operations each, so no modifier applies.
PROCEDURES = {
    "Allocate": Example(2, lambda x, w: allocating(x, w, restored=True)),
    "Deallocate": Example(2, lambda x, w: allocating(x, w, state="any", restored=True)),
    "Conditional": Example(2, feedback),
    "MidMeasure": Example(2, lambda x, w: (qml.CRX(x, w), qml.measure(w[0], postselect=1))),
    "BasisStateProjector as an operation": Example(2, lambda x, w: (qml.CRX(x, w), qml.Projector([1], w[0]))),
}


class Leak(qml.operation.Channel):
    """A user's own channel, which tells its two wires apart."""

    num_wires, num_params = 2, 1

    @staticmethod
    def compute_kraus_matrices(p):
        return [math.sqrt(1 - p) * like(np.eye(4, dtype=complex), p), math.sqrt(p) * like(U2, p)]


# `default.mixed` is the reference for these. It knows channels by name, so `Leak` has a test of its own.
CHANNELS = {
    name: Example(*fields)
    for name, fields in {
        "BitFlip": (1, lambda x, w: qml.BitFlip(x, w)),
        "PhaseFlip": (1, lambda x, w: qml.PhaseFlip(x, w)),
        "DepolarizingChannel": (1, lambda x, w: qml.DepolarizingChannel(x, w)),
        "AmplitudeDamping": (1, lambda x, w: qml.AmplitudeDamping(x, w)),
        "GeneralizedAmplitudeDamping": (1, lambda x, w: qml.GeneralizedAmplitudeDamping(x, x / 2, w)),
        "PhaseDamping": (1, lambda x, w: qml.PhaseDamping(x, w)),
        "ResetError": (1, lambda x, w: qml.ResetError(x, x / 3, w)),
        "ThermalRelaxationError": (1, lambda x, w: qml.ThermalRelaxationError(x, 2 + x, 1 + x, 2 * x, w)),
        "ThermalRelaxationError with a long T2": (
            1,
            lambda x, w: qml.ThermalRelaxationError(x, 1 + x, 2 - x, 2 * x, w),
        ),
        "PauliError": (1, lambda x, w: qml.PauliError("Y", x, w)),
        "PauliError from Z": (3, lambda x, w: qml.PauliError("ZYX", x, w)),
        "PauliError from Y": (3, lambda x, w: qml.PauliError("IYZ", x, w)),
        "QubitChannel": (2, lambda x, w: qml.QubitChannel(Leak.compute_kraus_matrices(x), w)),
    }.items()
}
# Their constructors fail on a batch.
UNBATCHED += [name for name in CHANNELS if name.startswith(("PauliError", "QubitChannel"))]

# A constant pulse, and the evolution that it equals.
PULSE = (
    Example(2, pulse),
    Example(2, lambda x, w: qml.evolve(x * qml.X(w[0]) + qml.Z(w[0]) @ qml.Y(w[1]), 0.4)),
)

OBSERVABLES = {
    name: Example(*fields)
    for name, fields in {
        "PauliX": (1, lambda x, w: qml.X(w)),
        "PauliY": (1, lambda x, w: qml.Y(w)),
        "PauliZ": (1, lambda x, w: qml.Z(w)),
        "Hadamard": (1, lambda x, w: qml.H(w)),
        "Identity": (1, lambda x, w: qml.I(w)),
        "Sum with an identity of no wires": (1, lambda x, w: qml.Z(w) + 0.5 * qml.I()),
        "Hermitian": (2, lambda x, w: qml.Hermitian(hermitian(x, 4), w)),
        "Hermitian wide": (4, lambda x, w: qml.Hermitian(hermitian(x, 16) / 4, w)),
        "BasisStateProjector": (2, lambda x, w: qml.Projector(like(np.array([1, 0]), x), w)),
        "StateVectorProjector": (2, lambda x, w: qml.Projector(ket(x, 4), w)),
        "SparseHamiltonian": (2, lambda x, w: qml.SparseHamiltonian(csr_matrix(fixed_hermitian(4)), w)),
        "LinearCombination": (2, lambda x, w: weighted(x, qml.X(w[0]) @ qml.Y(w[1]), qml.Z(w[0]))),
        "Sum": (2, lambda x, w: qml.sum(qml.s_prod(x, qml.H(w[0])), qml.Projector([1, 1], w))),
        "SProd that is a commutator": (
            2,
            lambda x, w: (
                1j
                * qml.commutator(
                    qml.Hermitian(fixed_hermitian(4), w), qml.Hermitian(fixed_hermitian(2), w[0])
                )
            ),
        ),
        "SProd that is a wide commutator": (
            4,
            lambda x, w: (
                1j
                * qml.commutator(
                    qml.Hermitian(fixed_hermitian(8), w[:3]), qml.Hermitian(fixed_hermitian(4), w[2:])
                )
            ),
        ),
        "Prod": (3, lambda x, w: qml.prod(qml.Y(w[2]), qml.Hermitian(hermitian(x, 2), w[0]), qml.H(w[1]))),
        "Prod on one wire": (2, lambda x, w: qml.prod(qml.H(w[0]), qml.Y(w[1]), qml.Z(w[0]), qml.H(w[0]))),
        "Prod of imaginary factors": (
            2,
            lambda x, w: qml.prod(1j * qml.H(w[0]), qml.s_prod(1j * x, qml.Y(w[1]))),
        ),
        "SProd": (1, lambda x, w: qml.s_prod(-1j * x, qml.X(w) @ qml.Y(w))),
        "Exp": (1, lambda x, w: qml.exp(qml.Y(w), x)),
        "Controlled": (2, lambda x, w: qml.ctrl(qml.X(w[0]) @ qml.I(w[0]), w[1])),
    }.items()
}

# What is no gate or channel on qubits, and so is refused.
FOREIGN = {
    "FockState": lambda kind: kind(1, 0),
    "FockStateProjector": lambda kind: kind(np.array([1]), [0]),
    "InterferometerUnitary": lambda kind: kind(np.eye(2), [0, 1]),
    "NumberOperator": lambda kind: kind(0),
    "TensorN": lambda kind: kind([0, 1]),
    "DisplacementEmbedding": lambda kind: kind([0.1], [0]),
    "SqueezingEmbedding": lambda kind: kind([0.1], [0]),
    "Interferometer": lambda kind: kind([0.1], [0.1], [0.1, 0.1], [0, 1]),
    "CVNeuralNetLayers": lambda kind: kind(*map(np.ones, kind.shape(1, 2)), [0, 1]),
    "QubitDensityMatrix": lambda kind: kind(np.eye(2) / 2, wires=0),
    "QutritChannel": lambda kind: kind([np.eye(3)], 0),
    "QutritUnitary": lambda kind: kind(np.eye(3), wires=0),
    "ControlledQutritUnitary": lambda kind: kind(np.eye(3), control_wires=0, wires=1),
    "THermitian": lambda kind: kind(np.eye(3), 0),
    "QutritBasisState": lambda kind: kind(np.array([2]), wires=0),
    "QutritBasisStatePreparation": lambda kind: kind(np.array([2]), [0]),
    "PauliMeasure": lambda kind: kind("XY", [0, 1]),
    "ParametricMidMeasure": lambda kind: kind([0], angle=0.1, plane="XY"),
    "XMidMeasure": lambda kind: kind(0),
    "YMidMeasure": lambda kind: kind(0),
    "MeasureNode": lambda kind: kind(0),
    "PrepareNode": lambda kind: kind(0),
    "FirstQuantization": lambda kind: kind(100, 2, 10.0),
    "DoubleFactorization": lambda kind: kind(np.eye(2), np.ones((2, 2, 2, 2))),
}


def foreign(kind):
    """An instance of a class that is refused, or None if the class is not one of those."""
    if kind.__name__ in FOREIGN:
        return FOREIGN[kind.__name__](kind)
    if kind.__module__.startswith(("pennylane.ops.cv", "pennylane.ops.qutrit")):
        return kind(*[0.1] * kind.num_params, wires=range(kind.num_wires or 1))
    return None


WITHOUT_INSTANCES = {
    *"Operation Channel CVOperation CVObservable StatePrepBase ErrorOperation ResourcesOperation".split(),
    *"CompositeOp SymbolicOp ScalarSymbolicOp Projector".split(),
    *"MeasurementTransform SampleMeasurement StateMeasurement".split(),
    "FromBloq",  # It needs Qualtran.
}
