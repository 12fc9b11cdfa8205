// The Fourier transform of a state with period 4, which peaks at the multiples of 8 / 4.
//   qcc run examples/qft.qasm
OPENQASM 2.0;
include "qelib1.inc";
qreg q[3];
creg c[3];
h q[2];

h q[2];
cu1(pi/2) q[1], q[2];
cu1(pi/4) q[0], q[2];
h q[1];
cu1(pi/2) q[0], q[1];
h q[0];
swap q[0], q[2];
measure q -> c;
