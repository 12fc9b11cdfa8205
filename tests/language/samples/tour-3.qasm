OPENQASM 3.0;
include "stdgates.inc";
input float[64] _θ_0_;
input array[float[64], 2] w;
const uint[8] n = 0b100;
const array[int[8], 2, 2] pairs = {{0, 1}, {2, -1}};
gate spin(a) p { ry(a) p; gphase(-a / 2); }
qubit[n] q;
bit[2] c;
output bit[2] out;
duration wait = 2 * 10ns;
angle[8] turn = π / 2;
int tries;
bool seen = false;
let ends = q[{0, -1}] ++ q[1:1];
/* Modifiers, loops and timing. */
ctrl(2) @ inv @ spin(_θ_0_) ends[0], ends[1], ends[2];
negctrl @ pow(1.5) @ rx(w[1] ** 2) q[0], q[3];
for int i in [0:1] { cry(turn * (i + 1)) q[pairs[i, 0]], q[pairs[i][1]]; }
for float a in {0.5, 1} ry(a) q[0:2:];
box[wait] { delay[wait] q; barrier; }
#pragma braket unitary([[0, 1im], [1im, 0]]) q[2]
@note ignored
c = measure q[:1];
while (c[0] && !seen) {
  h q[0];
  c[0] = measure q[0];
  tries += 1;
  if (tries >= 2) seen = true; else continue;
}
switch (int[4](c) + popcount(rotl("01", 1))) {
  case 1, 2 { x q[2]; }
  default { reset q[3]; }
}
if ((~c << 1) == "10") z q[2];
measure q[2:3] -> out;
