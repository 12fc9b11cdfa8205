OPENQASM 2.0;
include "qelib1.inc";
qreg q[2];
qreg r[3];
creg c[2];
h q[0]
cx q[0], q[2];
cx q, r;
cx q[1], q[1];
swp q[0], q[1];
mesure q -> c;
measure Q -> c;
x c[0];
h 0;
gate g(t) a { rx(theta) a; cx a, q[0]; }
g(1) q[0];
ctrl @ x q[0], q[1];
/* never closed
---
OPENQASM 2.0;
include "qelib.inc";
---
OPENQASM 4.0;
