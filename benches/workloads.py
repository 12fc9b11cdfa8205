"""The benchmark circuits, as OpenQASM 2. To print one: workloads.py FAMILY QUBITS [SEED].

Each family entangles all of its qubits, so the whole state vector has to be computed.
"""

import itertools
import math
import random
import sys
from collections.abc import Iterator

Gates = Iterator[str]


def angle(rng: random.Random) -> str:
    return f"{rng.uniform(-math.pi, math.pi):.12f}"


def u3(rng: random.Random, q: int) -> str:
    return f"u3({angle(rng)},{angle(rng)},{angle(rng)}) q[{q}];"


def random_pairs(n: int, rng: random.Random) -> list[tuple[int, int]]:
    order = rng.sample(range(n), n)
    return list(zip(order[::2], order[1::2], strict=False))


def qft(n: int, rng: random.Random) -> Gates:
    """Fourier transform of an entangled input."""
    yield from (u3(rng, q) for q in range(n))
    yield from (f"cx q[{q}],q[{q + 1}];" for q in range(n - 1))
    for t in reversed(range(n)):
        yield f"h q[{t}];"
        yield from (f"cu1(pi/{2 ** (t - c)}) q[{c}],q[{t}];" for c in reversed(range(t)))
    yield from (f"swap q[{q}],q[{n - 1 - q}];" for q in range(n // 2))


def grid(n: int, rng: random.Random) -> Gates:
    """Random circuit on a grid four qubits wide: 20 cycles of half turns and CZ."""
    across = [(q, q + 1) for q in range(n - 1) if q % 4 != 3]
    down = [(q, q + 4) for q in range(n - 4)]
    layers = [[p for p in across if p[0] % 2 == k] for k in (0, 1)]
    layers += [[p for p in down if p[0] // 4 % 2 == k] for k in (0, 1)]
    turns = ["rx(pi/2)", "ry(pi/2)", "u3(pi/2,-pi/4,pi/4)"]
    last = [""] * n
    for cycle in range(20):
        for q in range(n):
            last[q] = rng.choice([t for t in turns if t != last[q]])
            yield f"{last[q]} q[{q}];"
        yield from (f"cz q[{a}],q[{b}];" for a, b in layers[(0, 2, 1, 3)[cycle % 4]])


def volume(n: int, rng: random.Random) -> Gates:
    """Quantum volume: n layers of three-CX blocks on random pairs."""
    for _ in range(n):
        for a, b in random_pairs(n, rng):
            for _ in range(3):
                yield from (u3(rng, a), u3(rng, b), f"cx q[{a}],q[{b}];")
            yield from (u3(rng, a), u3(rng, b))


def ansatz(n: int, rng: random.Random) -> Gates:
    """Ten layers of RY, RZ and a ring of CX."""
    for _ in range(10):
        for q in range(n):
            yield from (f"ry({angle(rng)}) q[{q}];", f"rz({angle(rng)}) q[{q}];")
        yield from (f"cx q[{q}],q[{(q + 1) % n}];" for q in range(n))


def qaoa(n: int, rng: random.Random) -> Gates:
    """Six rounds of MaxCut on a ring with random chords, ZZ spelled as CX RZ CX."""
    edges = [(q, (q + 1) % n) for q in range(n)] + random_pairs(n, rng)
    yield from (f"h q[{q}];" for q in range(n))
    for _ in range(6):
        gamma, beta = angle(rng), angle(rng)
        for a, b in edges:
            yield from (f"cx q[{a}],q[{b}];", f"rz({gamma}) q[{b}];", f"cx q[{a}],q[{b}];")
        yield from (f"rx({beta}) q[{q}];" for q in range(n))


def toffoli(n: int, rng: random.Random) -> Gates:
    """Reversible logic on a superposition: CCX and CX on random qubits between H and T layers."""
    yield from (u3(rng, q) for q in range(n))
    for _ in range(4):
        for _ in range(2 * n):
            a, b, c = rng.sample(range(n), 3)
            yield from (f"ccx q[{a}],q[{b}],q[{c}];", f"cx q[{c}],q[{a}];")
        for q in range(n):
            yield from (f"t q[{q}];", f"h q[{q}];")


def trotter(n: int, rng: random.Random) -> Gates:
    """Ten Trotter steps of a spin chain with XX and ZZ couplings in a random field."""
    bonds = [(q, q + 1) for start in (0, 1) for q in range(start, n - 1, 2)]
    fields = [angle(rng) for _ in range(n)]
    yield from (f"ry({angle(rng)}) q[{q}];" for q in range(n))
    for _ in range(10):
        for a, b in bonds:
            yield from (f"rxx(0.3) q[{a}],q[{b}];", f"rzz(0.2) q[{a}],q[{b}];")
        yield from (f"rz({fields[q]}) q[{q}];" for q in range(n))


def pauli(n: int, rng: random.Random) -> Gates:
    """3n exponentials of random Pauli strings, each a change of basis around a ladder of CX."""
    into_z = {"X": ["h"], "Y": ["sdg", "h"], "Z": []}
    out_of_z = {"X": ["h"], "Y": ["h", "s"], "Z": []}
    yield from (u3(rng, q) for q in range(n))
    for _ in range(3 * n):
        string = {q: rng.choice("XYZ") for q in sorted(rng.sample(range(n), rng.randint(2, min(n, 8))))}
        ladder = [f"cx q[{a}],q[{b}];" for a, b in itertools.pairwise(string)]
        yield from (f"{gate} q[{q}];" for q, p in string.items() for gate in into_z[p])
        yield from (*ladder, f"rz({angle(rng)}) q[{max(string)}];", *reversed(ladder))
        yield from (f"{gate} q[{q}];" for q, p in string.items() for gate in out_of_z[p])


def longrange(n: int, rng: random.Random) -> Gates:
    """Eight layers of general rotations and a ring of CX whose stride changes with each layer."""
    for _ in range(8):
        stride = rng.randrange(1, n)
        yield from (u3(rng, q) for q in range(n))
        yield from (f"cx q[{q}],q[{(q + stride) % n}];" for q in range(n))


def native(n: int, rng: random.Random) -> Gates:
    """Sixteen brickwork layers in a superconducting machine's own gates: RZ, SX and CZ."""
    for layer in range(16):
        for q in range(n):
            for _ in range(2):
                yield from (f"rz({angle(rng)}) q[{q}];", f"sx q[{q}];")
            yield f"rz({angle(rng)}) q[{q}];"
        yield from (f"cz q[{q}],q[{q + 1}];" for q in range(layer % 2, n - 1, 2))


STANDARD = {family.__name__: family for family in (qft, grid, volume, ansatz, qaoa, toffoli)}
EXTRA = {family.__name__: family for family in (trotter, pauli, longrange, native)}
FAMILIES = STANDARD | EXTRA


def header(qubits: int) -> str:
    return f'OPENQASM 2.0;\ninclude "qelib1.inc";\nqreg q[{qubits}];\n'


def qasm(family: str, qubits: int, seed: int = 1) -> str:
    return header(qubits) + "".join(f"{gate}\n" for gate in FAMILIES[family](qubits, random.Random(seed)))


def random_gates(n: int, count: int, seed: int) -> Gates:
    """Any number of common gates on random qubits, to measure the compiler."""
    rng = random.Random(seed)
    for _ in range(count):
        a, b = rng.sample(range(n), 2)
        yield rng.choice((f"cx q[{a}],q[{b}];", f"rz({angle(rng)}) q[{a}];", f"h q[{a}];", u3(rng, a)))


if __name__ == "__main__":
    if len(sys.argv) not in (3, 4) or sys.argv[1] not in FAMILIES:
        sys.exit(f"usage: workloads.py {{{'|'.join(FAMILIES)}}} QUBITS [SEED]")
    print(qasm(sys.argv[1], *map(int, sys.argv[2:])), end="")
