"""The signatures and the limits that the manual gives can be used as it gives them."""

import ast
import contextlib
import functools
import inspect
import pickle
import re
from pathlib import Path

import numpy as np
import pytest

import qcc

DOCS = Path(__file__).parents[2] / "docs"
OWNERS = {"python.md": [qcc.Program], "building-circuits.md": [qcc.Circuit, qcc.Expression]}


def documented_signatures():
    for page, owners in OWNERS.items():
        for name, arguments in re.findall(
            r"`(?:circuit\.)?(\w+)\(([^`]*)\)`", (DOCS / page).read_text("utf-8")
        ):
            owner = next((owner for owner in owners if name in vars(owner)), None)
            # An example call is no valid definition.
            with contextlib.suppress(SyntaxError):
                if owner:
                    yield getattr(owner, name), ast.parse(f"def f({arguments}): ...").body[0].args


def test_documented_signatures_are_the_real_ones():
    found = list(documented_signatures())
    assert len(found) > 25
    for method, shown in found:
        real = list(inspect.signature(method).parameters.values())[1:]
        listed = shown.args + ([shown.vararg] if shown.vararg else []) + shown.kwonlyargs
        assert all(left_out.default is not left_out.empty for left_out in real[len(listed) :]), method
        defaults = [None] * (len(shown.args) - len(shown.defaults)) + shown.defaults
        defaults += [None] * bool(shown.vararg) + shown.kw_defaults
        for parameter, argument, default in zip(real[: len(listed)], listed, defaults, strict=True):
            is_keyword_only = parameter.kind == parameter.KEYWORD_ONLY
            assert (argument.arg, argument in shown.kwonlyargs) == (parameter.name, is_keyword_only), method
            assert default is None or ast.literal_eval(default) == parameter.default, method


def test_every_documented_option_of_compile_is_taken():
    table = (DOCS / "python.md").read_text("utf-8").partition("| Option of `compile`")[2].partition("\n\n")[0]
    named = inspect.signature(qcc.compile).parameters.keys() - {"source", "options"}
    assert (
        set(re.findall(r"^\| `(\w+)`", table, re.MULTILINE)) == named | qcc._options.Options.__optional_keys__
    )


AT_A_LIMIT = {
    "brackets": (256, lambda n: f"qubits 1; rx({'(' * n}1{')' * n}) 0"),
    "blocks": (256, lambda n: f"qubits 1; bits c; {'if c { ' * n}x 0{' }' * n}"),
    "operators on bits": (1024, lambda n: f"qubits 1; bits c; if c{' ^ c' * n} {{ x 0 }}"),
    "name": (512, lambda n: f"qubits 1; input {'n' * n}"),
    "digits": (10_000, lambda n: f"qubits 1; const a = {'9' * n}"),
    "qubits": (100_000, lambda n: f"qubits {n}; h 0..{n}"),
    "bits": (1_000_000, lambda n: f"qubits 1; bits c[{n}]; if c == 1 {{ x 0 }}"),
    "elements": (2**28, lambda n: f"qubits 1; input x[{n}]; rx(x[{n - 1}]) 0"),
    "axes": (32, lambda n: f"qubits 1; input x{[1] * n}; rx(x{[0] * n}) 0"),
    "probs": (30, lambda n: f"qubits 31; probs 0..{n}"),
    "power": (6, lambda n: f"qubits 7; pow(0.5) @ {{ h 0; for i in 1..{n} {{ cx 0, i }} }}"),
}


@pytest.mark.parametrize(("limit", "source"), AT_A_LIMIT.values(), ids=AT_A_LIMIT)
def test_a_limit_can_be_reached_but_not_passed(limit, source):
    qcc.compile(source(limit), device="cpu")
    with pytest.raises(qcc.SourceError, match=f"{limit:,}|{limit}"):
        qcc.compile(source(limit + 1), device="cpu")


def test_the_most_shots_and_iterations_run():
    assert qcc.compile("qubits 1; x 0", device="cpu").sample(shots=10**9) == {"1": 10**9}
    loop = "qubits 1; bits c; var n[20]; while n < 100000 { n = n + 1 }; x 0; measure 0 -> c"
    assert qcc.compile(loop, device="cpu").sample(shots=1) == {"1": 1}


@pytest.mark.parametrize("deepen", [lambda inner, bit: bit - inner, lambda inner, bit: inner < bit])
def test_the_deepest_condition_in_the_deepest_block_is_stored(deepen):
    circuit = qcc.Circuit(2)
    bit, result = circuit.register("c"), circuit.register("r")
    circuit.x(0)
    circuit.measure(0, bit)
    with contextlib.ExitStack() as blocks:
        for _ in range(255):
            blocks.enter_context(circuit.if_(bit))
        with circuit.if_(functools.reduce(deepen, [bit] * 1025)):
            circuit.x(1)
    circuit.measure(1, result)
    program = qcc.compile(circuit, device="cpu")
    assert pickle.loads(pickle.dumps(program)).sample(shots=1) == program.sample(shots=1)


def test_conditions_without_bits_are_stored():
    circuit = qcc.Circuit(2)
    for qubit in (0, 1):
        with circuit.if_(qubit):
            circuit.x(qubit)
    assert qcc.compile(pickle.loads(pickle.dumps(circuit)), device="cpu").sample(shots=1) == {"10": 1}
    with circuit.while_(1):
        circuit.x(0)
    with pytest.raises(qcc.CircuitError, match="never ends"):
        pickle.loads(pickle.dumps(qcc.compile(circuit, device="cpu"))).sample()


@pytest.mark.parametrize("observable", ["ZI", np.diag([1, -1, 1, -1])], ids=["letters", "matrix"])
def test_an_identity_needs_its_qubit(observable):
    with pytest.raises(qcc.CircuitError, match="qubit 99 is out of range"):
        qcc.Circuit(2).expect(observable, [0, 99])
    with pytest.raises(qcc.CircuitError, match="qubit 99 is out of range"):
        qcc.Circuit(2).evolve(1.0, observable, [0, 99])
