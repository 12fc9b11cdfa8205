"""The amplitude encoding of Qiskit Machine Learning, which has a definition only once it is bound."""

import numpy as np
from numpy.testing import assert_allclose
from qiskit import QuantumCircuit
from qiskit_machine_learning.circuit.library import raw_feature_vector

import qcc
from qcc.qiskit import Estimator


def test_a_raw_feature_vector_is_batched_and_has_gradients():
    [result] = Estimator().run([(raw_feature_vector(4), "IZ", [[1, 2, 3, 4], [1, 0, 0, 0]])]).result()
    assert_allclose(result.data.evs, [-1 / 3, 1])
    program = qcc.compile(raw_feature_vector(2), expect="Z0", precision="f64")
    assert_allclose(program.vjp({"x": [3, 4]}, [1])["x"], np.array([192, -144]) / 625)


def test_a_raw_feature_vector_resets_a_qubit_that_was_used():
    circuit = QuantumCircuit(2)
    circuit.h(0)
    circuit.cx(0, 1)
    circuit.compose(raw_feature_vector(2), [1], inplace=True)
    [result] = Estimator().run([(circuit, [["ZI"], ["IZ"]], [[3, 4], [0, 1]])]).result()
    assert_allclose(result.data.evs, [[-7 / 25, -1], [0, 0]], atol=1e-12)
