"""`qcc run --distributed`, and how a fault on one rank ends all ranks of the command or of a script."""

import contextlib
import json
import os
import signal
import sys
import textwrap
import time
from pathlib import Path

import numpy as np
import pytest
from distributed_cases import circuit
from launching import PATIENCE, ended, mpirun, require, run, started

import qcc

QCC = [sys.executable, "-m", "qcc", "run"]
SOURCE = circuit("pure", seed=2, qubits=10, depth=12)
VALUES = ["--set", "x=0.3", "--set", "w=0.1,0.2,0.3,0.4"]
RING = "const n = 20; qubits n; for k in 0..4 { for i in 0..n { ry(1 + k + i) i; cx i, (i + 1) % n } }"

SOON = 30
"""The seconds in which a fault must end the ranks. The work would take hours."""


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "random.qcc").write_text(SOURCE)
    (tmp_path / "ring.qcc").write_text(RING)
    return tmp_path


def assert_failed(ran, folder, message):
    """The launcher has its own say, on the standard output."""
    assert ran.returncode != 0
    assert ran.stderr.count(message) == 1, ran.stderr
    assert len(ran.stderr.splitlines()) == 1, ran.stderr
    assert sorted(path.name for path in folder.iterdir()) == ["random.qcc", "ring.qcc"]


def test_four_ranks_print_and_write_what_one_process_does(folder):
    asked = "--grad --top 4 --shots 2000 --seed 1 --precision f64 --json".split()
    command = [*QCC, "random.qcc", *VALUES, *asked]
    one = run([*command, "--state", "one.npy"], folder)
    four = run(mpirun("-n", 4, *command, "--state", "four.npy", "--distributed"), folder)
    assert (four.returncode, four.stderr) == (0, "")
    # A second document would not parse.
    alone, shared = json.loads(one.stdout), json.loads(four.stdout)
    assert shared["stats"]["exchanges"] > 0 == alone["stats"]["exchanges"]
    (found,), (expected,) = shared["rows"], alone["rows"]
    np.testing.assert_allclose(found["expectations"], expected["expectations"], rtol=0, atol=1e-9)
    for name in ("x", "w"):
        np.testing.assert_allclose(found["gradients"][name], expected["gradients"][name], rtol=0, atol=1e-9)
    assert found["probabilities"] == pytest.approx(expected["probabilities"], rel=0, abs=1e-9)
    state = np.load(folder / "one.npy")
    np.testing.assert_allclose(np.load(folder / "four.npy"), state, rtol=0, atol=1e-9, strict=True)
    # The two highest qubits tell which rank a shot has come from.
    quarters = np.bincount([int(bits[:2], 2) for bits in found["counts"]], list(found["counts"].values()))
    chances = (abs(state) ** 2).reshape(4, -1).sum(axis=1)
    assert quarters.sum() == 2000
    assert (abs(quarters - 2000 * chances) < 5 * np.sqrt(2000 * chances * (1 - chances))).all()


@pytest.mark.parametrize(
    ("first", "second", "message"),
    [
        ("ring.qcc", "absent.qcc", "on rank 1: "),
        ("ring.qcc", "ring.qcc -D n=19", "on rank 1: the circuit differs from that of rank 0"),
        ("ring.qcc -D n=48", "ring.qcc -D n=48", "PiB"),
    ],
    ids=["a missing file", "another circuit", "too large a state"],
)
def test_a_fault_ends_the_command_with_one_message(folder, first, second, message):
    def rank(arguments):
        return ["-n", 1, *QCC, *arguments.split(), "--distributed", "--state", "state.npy"]

    assert_failed(run(mpirun(*rank(first), ":", *rank(second)), folder), folder, message)


def is_running(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] != "Z"
    except (FileNotFoundError, ProcessLookupError):
        return False


def wait_for(condition, patience):
    deadline = time.monotonic() + patience
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


@pytest.mark.parametrize(
    ("victim", "number"), [("rank", "SIGKILL"), ("rank", "SIGINT"), ("launcher", "SIGINT")]
)
def test_a_signal_ends_all_ranks_and_leaves_no_file(folder, tmp_path_factory, victim, number):
    require(Path("/proc/self/stat").exists(), "/proc")
    notes = tmp_path_factory.mktemp("pids")
    command = [*QCC, "ring.qcc", "--distributed", "--state", "state.npy", "--repeat", 10**6, "--threads", 1]

    def rank(place):
        return ["-n", 1, "sh", "-c", 'echo $$ > "$0"; exec "$@"', notes / str(place), *command]

    def is_writing():
        """The file has no name until it is whole."""
        descriptors = Path("/proc", (notes / "0").read_text().strip(), "fd")
        with contextlib.suppress(FileNotFoundError):
            files = [file.readlink() for file in descriptors.iterdir()]
            return any(file.parent == folder and file.suffix != ".qcc" for file in files)
        return False

    with started(mpirun(*rank(0), ":", *rank(1)), folder) as job:
        wait_for(lambda: [bool(note.read_text()) for note in notes.iterdir()] == [True, True], PATIENCE)
        wait_for(is_writing, PATIENCE)
        pids = [int((notes / place).read_text()) for place in "01"]
        os.kill(pids[1] if victim == "rank" else job.pid, getattr(signal, number))
        ran = ended(job, SOON)
    wait_for(lambda: not any(map(is_running, pids)), SOON)
    if number == "SIGINT":
        assert_failed(ran, folder, "interrupted")
    else:
        assert ran.returncode != 0
        assert sorted(path.name for path in folder.iterdir()) == ["random.qcc", "ring.qcc"]


def script(folder, body):
    head = """
        import signal, sys, threading, qcc
        from mpi4py import MPI
        world = MPI.COMM_WORLD
        source, values = open("random.qcc").read(), {"x": 0.3, "w": [1, 2, 3, 4]}
        program = qcc.compile(source, comm=world)
    """
    return run(mpirun("-n", 2, sys.executable, "-c", textwrap.dedent(head) + textwrap.dedent(body)), folder)


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ("raise RuntimeError('out of' + ' luck')", "out of luck"),
        ("sys.exit(3)", "rank 1 has ended before the others"),
        (
            "signal.signal(signal.SIGINT, signal.default_int_handler); "
            "threading.Timer(0.1, signal.raise_signal, [signal.SIGINT]).start()",
            "KeyboardInterrupt",
        ),
    ],
    ids=["an exception", "an exit", "Ctrl-C"],
)
def test_a_script_that_ends_on_one_rank_ends_on_all(folder, fault, message):
    ran = script(folder, f"if world.rank == 1: {fault}\nwhile True: program.expect(values)")
    assert ran.returncode != 0
    assert message in ran.stderr


def test_a_script_can_catch_the_error_of_one_rank_on_all_and_go_on(folder):
    body = """
        import json
        def failure(call):
            try:
                call()
            except qcc.Error as error:
                return str(error)

        # Neither a receive that takes any message nor freeing the communicator disturbs qcc.
        own = world.Dup()
        pending = own.irecv()
        other = qcc.compile(source, comm=own)
        pending.Cancel(), pending.Wait(), own.Free()
        found = [
            failure(lambda: qcc.compile(source + "; nonsense 0" * world.rank, comm=world)),
            failure(lambda: program.expect(values | {"x": "text"} if world.rank else values)),
            failure(lambda: program.expect(values | {"x": world.rank})),
            failure(lambda: (program.state if world.rank else program.expect)(values)),
            failure(lambda: qcc.compile(source, comm=MPI.COMM_NULL)),
            [program.expect(values).tolist(), other.expect(values).tolist()],
        ]
        everyone = world.gather(found)
        if world.rank == 0:
            print(json.dumps(everyone))
            # The other rank leaves this to its exit.
            MPI.Finalize()
    """
    ran = script(folder, body)
    assert (ran.returncode, ran.stderr) == (0, "")
    expected = qcc.compile(SOURCE).expect({"x": 0.3, "w": [1, 2, 3, 4]})
    causes = [
        "`nonsense`",
        "`x` must be a real",
        "must pass the same",
        "the same calls",
        "`comm` is an mpi4py",
    ]
    everyone = json.loads(ran.stdout)
    assert len(everyone) == 2
    for *messages, outputs in everyone:
        for message, cause in zip(messages, causes, strict=True):
            assert cause in message
        np.testing.assert_allclose(outputs, [expected, expected], rtol=0, atol=1e-4)


@pytest.mark.parametrize("comm", ["world", 0, True])
def test_a_communicator_of_another_kind_is_refused(comm):
    with pytest.raises(
        qcc.InputError, match=r"`comm` is an mpi4py communicator or a torch\.distributed group"
    ):
        qcc.compile(SOURCE, comm=comm)
