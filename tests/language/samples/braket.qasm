OPENQASM 3.0;
input float p;
qubit[2] q;
h q[0];
#pragma braket noise depolarizing(p) q[0]
cnot q[0], q[1];
#pragma braket noise two_qubit_dephasing(p / 2) q[0], q[1]
#pragma braket noise generalized_amplitude_damping(0.1, 0.9) q[1]
#pragma braket noise kraus([[0.8, 0], [0, 0.8]], [[0, -0.6im], [0.6im, 0]]) q[0]
