// Gates that exporters use without defining them. Each definition takes one line.
// Amazon Braket
gate i a { id a; }
gate si a { sdg a; }
gate ti a { tdg a; }
gate v a { sx a; }
gate vi a { sxdg a; }
gate phaseshift(t) a { p(t) a; }
gate prx(t, f) a { r(t, f) a; }
gate gpi(f) a { u(pi, f, pi - f) a; }
gate gpi2(f) a { r(pi / 2, f) a; }
gate cnot a, b { cx a, b; }
gate cv a, b { csx a, b; }
gate cphaseshift(t) a, b { cp(t) a, b; }
gate cphaseshift00(t) a, b { negctrl(2) @ gphase(t) a, b; }
gate cphaseshift01(t) a, b { negctrl @ p(t) a, b; }
gate cphaseshift10(t) a, b { negctrl @ p(t) b, a; }
gate xx(t) a, b { rxx(t) a, b; }
gate yy(t) a, b { ryy(t) a, b; }
gate zz(t) a, b { rzz(t) a, b; }
gate xy(t) a, b { rxx(-t / 2) a, b; ryy(-t / 2) a, b; }
gate pswap(t) a, b { rzz(t) a, b; gphase(t / 2); swap a, b; }
gate ms(f, g, t) a, b { rz(-f) a; rz(-g) b; rxx(t) a, b; rz(g) b; rz(f) a; }
gate ccnot a, b, c { ccx a, b, c; }
// pytket and Quantinuum
gate Rz(t) a { rz(t) a; }
gate U1q(t, f) a { r(t, f) a; }
gate sleep(t) a { }
gate ZZ a, b { rzz(pi / 2) a, b; }
gate RZZ(t) a, b { rzz(t) a, b; }
gate Rxxyyzz(f, g, t) a, b { rxx(f) a, b; ryy(g) a, b; rzz(t) a, b; }
// Qiskit
gate r(t, f) a { u(t, f - pi / 2, pi / 2 - f) a; }
gate delay(t) a { }
gate cs a, b { cp(pi / 2) a, b; }
gate csdg a, b { cp(-pi / 2) a, b; }
gate dcx a, b { cx a, b; cx b, a; }
gate rzx(t) a, b { h b; rzz(t) a, b; h b; }
gate ecr a, b { rzx(pi / 2) a, b; x a; }
gate ccz a, b, c { ctrl @ cz a, b, c; }
