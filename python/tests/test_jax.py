"""`qcc.jax` against the same circuit written in `jax.numpy`."""

import functools
import gc
import os
import pickle
import subprocess
import sys
import warnings
import weakref
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose

import qcc
import qcc.jax
from qcc._function import Function

enable_x64 = jax.enable_x64 if hasattr(jax, "enable_x64") else jax.experimental.enable_x64

SOURCE = """
    qubits 2
    input x[2]
    param w[2]
    ry(x[0] * w[0]) 0; rx(x[1]) 1
    cx 0, 1
    rz(w[1]) 0; ry(sin(w[1])) 1
    expect Z(1)
    expect X(0) * X(1)
"""
I, X, Y, Z = np.eye(2), np.array([[0, 1], [1, 0]]), np.array([[0, -1j], [1j, 0]]), np.diag([1, -1])  # noqa: E741
RNG = np.random.default_rng(0)
XS, WS = RNG.uniform(-1, 1, (3, 2)), RNG.uniform(-1, 1, (4, 2))


def state(x, w):
    def turn(pauli, angle):
        return jnp.cos(angle / 2) * I - 1j * jnp.sin(angle / 2) * pauli

    first = jnp.kron(turn(X, x[1]), turn(Y, x[0] * w[0]))[np.array([0, 3, 2, 1]), 0]
    return jnp.kron(turn(Y, jnp.sin(w[1])), turn(Z, w[1])) @ first


def outputs(x, w):
    own = state(x, w)
    return jnp.real(own.conj() @ np.stack([np.kron(Z, I), np.kron(X, X)]) @ own)


def scanned(f):
    def loss(w, xs):
        return jax.lax.scan(lambda own, x: (own + f(x, own), None), w, xs)[0].sum()

    return lambda x, w: jax.grad(loss)(w, jnp.stack([x, -x, 2 * x]))


def mapped(f):
    inner = jax.vmap(jax.grad(lambda x, w: f(x, w).prod(), (0, 1)), (0, None))
    return lambda x, w: jax.vmap(inner, (None, 1), 1)(x * XS.copy(), (w * WS.copy()).T)


TRANSFORMS = {
    "value": lambda f: f,
    "grad of vmap": lambda f: jax.grad(
        lambda x, w: (jax.vmap(f, (0, None))(x * XS.copy(), w) ** 2).sum(), (0, 1)
    ),
    "nested vmap": mapped,
    "jacfwd": lambda f: jax.jacfwd(f, (0, 1)),
    "hessian": lambda f: jax.hessian(f, (0, 1)),
    "scan": scanned,
    "checkpoint": lambda f: jax.jacrev(jax.checkpoint(f), 1),
}


@functools.cache
def expected(name):
    with enable_x64(True):
        return [np.asarray(it) for it in jax.tree.leaves(jax.jit(TRANSFORMS[name](outputs))(XS[0], WS[0]))]


@pytest.mark.parametrize(("x64", "tolerance"), [(False, 2e-5), (True, 1e-9)])
@pytest.mark.parametrize("name", TRANSFORMS)
def test_transformations(name, x64, tolerance):
    f = qcc.jax.function(SOURCE)
    with enable_x64(x64):
        compiled = jax.jit(TRANSFORMS[name](f))
        compiled(XS[1], WS[1])
        for step in (compiled, *([TRANSFORMS[name](f)] if x64 else [])):
            for ours, theirs in zip(jax.tree.leaves(step(XS[0], WS[0])), expected(name), strict=True):
                assert ours.dtype == (np.float64 if x64 else np.float32)
                assert_allclose(ours, theirs, atol=tolerance)
    assert f.program.precision == ("f64" if x64 else "f32")


def test_states():
    f = qcc.jax.function(SOURCE)

    def reduced(x, w):
        return (own := state(x, w).reshape(2, 2)) @ own.conj().T

    with enable_x64(True):
        for ours, theirs in ((f.state, state), (functools.partial(f.density_matrix, qubits=[1]), reduced)):
            steps = [
                jax.jit(jax.value_and_grad(lambda w, g=g: jnp.sin((1 + 2j) * g(XS[0], w)).real.sum()))
                for g in (ours, theirs)
            ]
            for w in WS[:2]:
                assert_allclose(*(np.hstack(step(w)) for step in steps), atol=1e-9)


def test_a_warm_step_runs_forwards_once_and_not_through_python(monkeypatch):
    f = qcc.jax.function(SOURCE)
    step = jax.jit(jax.value_and_grad(lambda w: (f(x=XS, w=w) ** 2).sum()))
    want = jax.block_until_ready(step(WS[0]))
    monkeypatch.delattr(Function, "value")
    monkeypatch.delattr(Function, "vjp")
    jax.block_until_ready(step(WS[1]))
    assert_allclose(np.hstack(step(WS[0])), np.hstack(want), atol=1e-6)
    assert (f.stats.forward_runs, f.stats.backward_runs) == (0, len(XS))
    assert f.devices[0].kind == "cpu"


def test_compiled_code_keeps_its_program_and_no_longer():
    f = qcc.jax.function(SOURCE)
    compiled, program = jax.jit(f).lower(XS[0], WS[0]).compile(), weakref.ref(f.program)
    del f
    jax.clear_caches()
    gc.collect()
    for _ in range(2):
        assert_allclose(compiled(XS[0], WS[0]), expected("value")[0], atol=1e-5)
    del compiled
    jax.clear_caches()
    jnp.zeros(1).block_until_ready()
    gc.collect()
    assert program() is None


def test_a_warm_call_fails_and_overflows_as_the_first_does():
    f = qcc.jax.function(SOURCE)
    pull_back = jax.jit(lambda x, weights: jax.vjp(lambda x: f(x, WS[0]), x)[1](weights)[0])
    want = pull_back(XS, np.ones((3, 2)))
    found = pull_back(XS, np.array([[1, 1], [np.inf, 1], [1, 1]]))
    assert np.isnan(found[1]).all()
    assert_allclose(found[::2], want[::2], atol=1e-6)
    with pytest.raises(Exception, match="is NaN"):
        pull_back(XS * np.nan, np.ones((3, 2))).block_until_ready()
    assert_allclose(pull_back(XS, np.ones((3, 2))), want, atol=1e-6)


def test_several_devices_and_an_interrupt():
    code = """
import signal, time, jax, numpy as np, qcc, qcc.jax
f, x = qcc.jax.function("qubits 1; input x; param w; rx(x * w) 0; expect Z(0)"), np.array([0.1, 0.2, 1, 2])
mesh = jax.sharding.Mesh(jax.devices(), "d")
sharded = jax.shard_map(f, mesh=mesh, in_specs=(jax.P("d"), jax.P()), out_specs=jax.P("d"))
slope = jax.grad(lambda w: sharded(x, w).sum())
for w, step in zip((0.5, 0.7), [jax.jit(jax.value_and_grad(slope))] * 2):
    np.testing.assert_allclose(step(w), [-x @ np.sin(x * w), -(x**2) @ np.cos(x * w)], atol=1e-5)

def interrupt(share):
    raise KeyboardInterrupt

gates = "for i in 0..22 { rx(w) i; cx i, (i + 1) % 22 }"
slow = qcc.jax.function(f"qubits 22; param w; for k in 0..200 {{ {gates} }}; expect Z(0)")
# A background job starts with Ctrl-C ignored.
signal.signal(signal.SIGINT, signal.default_int_handler)
qcc.progress(interrupt)
try:
    try:
        jax.jit(slow)(0.1).block_until_ready()
    except Exception:
        pass
    time.sleep(0.01)
except KeyboardInterrupt:
    print("interrupted")
"""
    flags = {"XLA_FLAGS": "--xla_force_host_platform_device_count=2"}
    done = subprocess.run(
        [sys.executable, "-c", code], env=os.environ | flags, capture_output=True, text=True
    )
    assert done.stdout.strip() == "interrupted", done.stderr


def test_dtypes_and_empty_batches():
    f = jax.jit(qcc.jax.function(SOURCE))
    for _ in range(2):
        assert f(jnp.zeros((0, 2)), WS[0]).shape == (0, 2)
        assert_allclose(f(jnp.array([0, 0]), jnp.array([1, 0])), [1, 0], atol=1e-6)
        assert f(jnp.zeros(2, jnp.bfloat16), jnp.zeros(2, jnp.bfloat16)).dtype == jnp.bfloat16
    with enable_x64(True):
        assert f(np.float32(XS), np.float32(WS[0])).dtype == np.float32


def test_options_and_pickles():
    circuit = qcc.Circuit(1)
    circuit.rx(circuit.param("self"), 0)
    circuit.bit_flip(0.1, 0)
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        f = pickle.loads(pickle.dumps(qcc.jax.function(circuit, expect="Z0", precision="f64", device="cpu")))
    assert jax.jacrev(lambda t: f(self=t))(0.3) == pytest.approx(-0.8 * np.sin(0.3))
    assert (f.program.precision, f.stats.method) == ("f64", "density")
    assert "RX" in f.draw()
    assert jax.jit(qcc.jax.function("qubits 1; x 0; expect Z(0)"))() == -1


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda f: f(XS), r"each of \['x', 'w'\] once"),
        (lambda f: f(XS, x=XS), "once"),
        (lambda f: f(XS, WS[0], v=1.0), r"\['v'\] by name"),
        (lambda f: jax.jit(f)(XS.T, WS[0]), "`x` has the shape"),
        (lambda f: jax.jit(f)(XS, WS), "broadcast"),
        (lambda f: f(XS * 1j, WS[0]), "must be real"),
        (lambda f: f("one", WS[0]), "not an array"),
        (lambda f: jax.jit(lambda x: f.density_matrix(x, WS[0], qubits=[2]))(XS), "qubit"),
        (lambda f: qcc.jax.function(SOURCE, trajectories=10), "exact"),
        (lambda f: jax.jit(qcc.jax.function("qubits 70; input t; rx(t) 0").state)(0.1), "70 qubits"),
    ],
)
def test_mistakes_are_named_while_tracing(call, message):
    with pytest.raises(qcc.Error, match=message):
        call(qcc.jax.function(SOURCE))


def test_a_stored_function_opens():
    f = pickle.loads((Path(__file__).parent / "fixtures" / "jax-function-format-3.pickle").read_bytes())
    assert (f(t=0.3), f.program.precision) == (pytest.approx(0.8 * np.cos(0.3)), "f64")
