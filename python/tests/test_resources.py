"""Nothing is lost and nothing is unbounded: files, memory, Ctrl-C and forks."""

import os
import signal
import sys

import numpy as np
import pytest
from models import run_python

import qcc

on_linux = pytest.mark.skipif(sys.platform != "linux", reason="it needs Linux's limits and /proc")
on_unix = pytest.mark.skipif(os.name != "posix", reason="it needs Unix's signals")


def test_a_trace_replaces_no_source(tmp_path):
    texts = {"main.qasm": 'OPENQASM 3; include "g.inc"; qubit q; g q;', "g.inc": "gate g a { h a; }"}
    for name, text in texts.items():
        (tmp_path / name).write_text(text)
    profile = qcc.compile(tmp_path / "main.qasm", expect="Z0", device="cpu").profile()
    for name, text in texts.items():
        with pytest.raises(qcc.FileError, match="same file as the input"):
            profile.save_trace(tmp_path / name)
        assert (tmp_path / name).read_text() == text


@on_linux
def test_a_trace_is_whole_or_absent_and_keeps_a_log(tmp_path):
    printed = run_python(
        """
        import os, pathlib, resource, qcc
        profile = qcc.compile("qubits 1; h 0", device="cpu").profile()
        with open("log", "w") as log:
            print("before", file=log, flush=True)
            profile.save_trace(f"/dev/fd/{log.fileno()}")
        held = pathlib.Path("log").read_text()
        resource.setrlimit(resource.RLIMIT_FSIZE, (16, 16))
        try:
            profile.save_trace("log")
        except qcc.FileError:
            print(held.startswith("before\\n{"), pathlib.Path("log").read_text() == held, os.listdir())
        """,
        cwd=tmp_path,
    )
    assert printed.strip() == "True True ['log']"


@on_linux
def test_what_does_not_fit_under_a_limit_is_refused():
    printed = run_python("""
        import copy, resource, numpy as np, qcc
        wide = qcc.compile("qubits 100; input t; ry(t) 0..100", device="cpu", threads=1)
        idle = qcc.compile("qubits 5000; h 0", device="cpu", threads=1)
        long = qcc.compile("qubits 1; input x[2 ** 28]", device="cpu", threads=1)
        stored = qcc.Circuit.__new__(qcc.Circuit)
        stored.__setstate__({"_builder": long.__reduce__()[1][0], "_open_blocks": 0})
        used = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
        resource.setrlimit(resource.RLIMIT_AS, (used + (160 << 20),) * 2)
        for name, call in dict(
            counts=lambda: wide.sample({"t": 1.5}, shots=1_000_000),
            batch=lambda: wide.sample({"t": np.full(30, 1.5)}, shots=40_000),
            bits=lambda: idle.sample_bits(shots=100_000),
            top=lambda: wide.top({"t": 1.5}, count=1_000_000),
            values=lambda: wide.sample({"t": np.broadcast_to(np.int8(1), 2**27)}),
            declared=lambda: qcc.Circuit(1).input("x", 2**24),
            listed=lambda: qcc.Circuit(1).input("x", 2**21)[0],
            resumed=lambda: stored.value("x"),
        ).items():
            try:
                call()
                print(name, "ran")
            except qcc.OutOfMemoryError:
                pass
        # Many shots with few outcomes still fit.
        print(sum(wide.sample({"t": 0.001}, shots=1_000_000).values()))
    """)
    assert printed.strip() == "1000000"


@on_linux
def test_the_check_for_counts_is_near_what_they_take():
    printed = run_python(r"""
        import re, resource, qcc
        def resident(field):
            return int(re.search(field + r":\s*(\d+)", open("/proc/self/status").read())[1]) * 1024
        program = qcc.compile("qubits 100; h 0..100", device="cpu", threads=1)
        resource.setrlimit(resource.RLIMIT_AS, (resident("VmSize") + (1 << 30),) * 2)
        try:
            program.sample(shots=10**9)
        except qcc.OutOfMemoryError as error:
            checked = int(re.search(r"\((\d+) bytes", str(error))[1]) / 10**9
        before = resident("VmRSS")
        program.sample(shots=100_000)
        print(checked / ((resident("VmHWM") - before) / 100_000))
    """)
    assert 0.9 < float(printed) < 2


def test_counts_and_bits_agree_on_many_shots():
    """Enough shots to be shuffled in several parts, with qubits that are paired, settled and idle."""
    program, shots = qcc.compile("qubits 11; h 0; h 9; ry(pi) 3", device="cpu"), 50_000
    bits, counts = program.sample_bits(shots=shots, seed=1), program.sample(shots=shots, seed=1)
    rows, times = np.unique(bits[:, ::-1], axis=0, return_counts=True)
    assert list(counts.items()) == [("".join(map(str, row)), n) for row, n in zip(rows, times, strict=True)]
    assert list(counts) == ["00000001000", "00000001001", "01000001000", "01000001001"]
    for part in np.split(bits, 5):
        assert np.bincount(part[:, 0] + 2 * part[:, 9]) == pytest.approx([2500] * 4, abs=250)


def layers(count):
    return f"qubits 24; input t; for k in 0..{count} {{ ry(t) 0..24; for i in 0..23 {{ cx i, i + 1 }} }}"


def call(source, method, **arguments):
    program = qcc.compile(source, device="cpu", threads=1)
    return lambda: getattr(program, method)(**arguments)


LONG_CALLS = {
    "parsing": lambda: lambda: qcc.compile("qubits 1\n" + "let a=[1+2*3,4-5];" * 12_000_000),
    "planning": lambda: call(layers(3000), "state", values={"t": 1.0}),
    "pairing": lambda: call("qubits 600; ry(0.05) 0..600", "sample", shots=4_000_000),
    "counting": lambda: call("qubits 20000; h 0..14", "sample", shots=1_000_000),
    "shuffling": lambda: call("qubits 1; h 0", "sample_bits", shots=200_000_000),
    "ranking": lambda: call("qubits 600; ry(1) 0..600", "top", count=500_000),
    "branching": lambda: call(
        "qubits 1; bits c[40]; for i in 0..40 { h 0; measure 0 -> c[i] }", "sample", shots=10**9
    ),
}


@on_unix
@pytest.mark.parametrize("make", LONG_CALLS.values(), ids=LONG_CALLS)
def test_signal_handlers_run_inside_a_long_call(make):
    """Signals that wait for the end of a call merge into one, so only a call that looks for them lets the
    handler see the same instruction three times."""
    run, places = make(), []

    def handler(_, frame):
        places.append((frame, frame.f_lasti))
        if places[-3:] == places[-1:] * 3:
            raise KeyboardInterrupt

    earlier = signal.signal(signal.SIGPROF, handler)
    signal.setitimer(signal.ITIMER_PROF, 0.02, 0.02)
    try:
        with pytest.raises(KeyboardInterrupt):
            run()
    finally:
        signal.signal(signal.SIGPROF, signal.SIG_IGN)
        signal.setitimer(signal.ITIMER_PROF, 0)
        signal.signal(signal.SIGPROF, earlier)


@on_unix
def test_ctrl_c_stops_the_wait_for_a_pipe_or_for_eigenvectors(tmp_path):
    code = """
        import pathlib, signal, qcc
        signal.signal(signal.SIGALRM, signal.default_int_handler)
        profile = qcc.compile("qubits 1", device="cpu").profile()
        for call in (qcc.compile, profile.save_trace):
            try:
                signal.setitimer(signal.ITIMER_REAL, 0.1)
                call(pathlib.Path(call.__name__))
            except KeyboardInterrupt:
                print("stopped")
        circuit = qcc.Circuit(10)
        terms = (f"0.{i + 1} X{i} + Y{i} Z{(i + 1) % 10}" for i in range(10))
        circuit.evolve(circuit.input("t"), " + ".join(terms))
        program = qcc.compile(circuit, device="cpu")
        before = program.state({"t": 1})
        try:
            signal.setitimer(signal.ITIMER_REAL, 0.1)
            program.state({"t": 1e6})
        except KeyboardInterrupt:
            print((program.state({"t": 1}) == before).all())
    """
    os.mkfifo(tmp_path / "compile")
    os.mkfifo(tmp_path / "save_trace")
    assert run_python(code, cwd=tmp_path).split() == ["stopped", "stopped", "True"]


@on_linux
def test_a_child_forked_after_a_gpu_call_exits_with_its_own_status(gpu, tmp_path):
    """Mesa has threads to join at exit only while its shader cache is on."""
    code = f"""
        import os, sys, qcc
        source = "qubits 1; rx(1) 0; expect Z(0)"
        qcc.compile(source, device={gpu!r}).expect()
        if not os.fork():
            print(qcc.compile(source, device="cpu").expect().round(2))
            sys.exit(7)
        print(os.waitstatus_to_exitcode(os.wait()[1]))
    """
    cache = {"MESA_SHADER_CACHE_DISABLE": "false", "MESA_SHADER_CACHE_DIR": str(tmp_path)}
    assert run_python(code, env=os.environ | cache).split() == ["[0.54]", "7"]
