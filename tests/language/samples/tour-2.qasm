OPENQASM 2.0;
include "qelib1.inc";
opaque delay(t) a;
gate pair(theta, phi) a, b { ry(theta / 2) a; barrier a, b; CX a, b; U(0, 0, -phi^2) b; }
qreg q[2];
qreg r[2];
creg c[2];
creg d[1];
h q;
pair(pi * 0.25, ln(2.e0)) q, r;
delay(160.0) q[0];
RZZ(.3) q[0], r[1];
gphase(0.1) q[0];
measure q -> c;
if (c == 2) cx r[0], r[1];
if (c[0] == 1) reset r[0];
d[0] = c[0] ^ c[1];
measure r[1] -> c[0]; // The last write wins.
