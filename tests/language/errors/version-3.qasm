OPENQASM 3.0;
qubit[2] q;
bit[2] c;
const int n = 2;
extern flip(int) -> bit;
#pragma braket noise depolarising(0.1) q[0]
n = 3;
rx(2.5 ^ 2) q[0];
c = measure q;
rx(sin(c)) q[0];
switch (c) { case 1 { } case 0, 1 { } }
break;
for int i in [0:0:3] { }
if (c == 1) { qubit extra; }
gate m a { c[0] = measure a; }
