"""What a notebook shows, and progress bars."""

import copy
import dataclasses
import io
import json
import pickle
import re
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from xml.etree import ElementTree

import nbclient
import nbformat
import pennylane as qml
import pytest
import torch
from IPython.core.formatters import DisplayFormatter
from qiskit.visualization import plot_histogram

import qcc
from qcc import _progress
from qcc.torch import QuantumLayer

TUTORIAL = Path(__file__).parents[2] / "examples" / "tutorial.ipynb"
SVG, HTML, TEXT = "image/svg+xml", "text/html", "text/plain"
BELL = "qubits 2; h 0; cx 0, 1; expect Z(0) * Z(1)"
MARKUP = '<b onclick="f()">&amp; $x$</b>'


def shown(value):
    return DisplayFormatter().format(value)[0]


def texts(value):
    return [element.text for element in ElementTree.fromstring(shown(value)[SVG]).findall(".//{*}text")]


def table(value):
    """The cells of each row, and the notes."""
    page = ElementTree.fromstring(re.sub("<w?br>", "", shown(value)[HTML]).replace(" open>", ">"))
    rows = [["".join(cell.itertext()) for cell in row] for row in page.iter("tr")]
    return rows, " ".join("".join(note.itertext()) for note in page.iter("p"))


def run(source):
    return qcc.compile(source, device="cpu")


@pytest.fixture
def checkup(mocker):
    """A doctor's report on a device that fails."""
    device = {"id": "gpu:0", "kind": "gpu", "name": MARKUP, "passed": False, "tests": [MARKUP]}
    found = json.dumps({"devices": [device], "advice": ["Use `cpu` & wait."]})
    mocker.patch("qcc._native.doctor", return_value=("gpu:0\n  failed\n", found))
    return qcc.doctor()


def test_the_tutorial_runs_in_a_kernel(tmp_path, monkeypatch):
    monkeypatch.setenv("IPYTHONDIR", str(tmp_path))
    notebook = nbformat.read(TUTORIAL, 4)
    cells = {cell.id: cell for cell in notebook.cells if cell.cell_type == "code"}
    assert not any(cell.outputs or cell.execution_count for cell in cells.values())
    nbclient.execute(notebook, cwd=tmp_path, timeout=300)

    for name, kind, part in [
        ("circuit", SVG, "RY(angle)"),
        ("program", SVG, "qcc.Program: 3 qubits"),
        ("layer", SVG, "RY(w[1,3])"),
        ("counts", HTML, "1,000 shots, 2 outcomes"),
        ("top", HTML, "87.5% of the probability"),
        ("stats", HTML, "statevector"),
        ("profile", HTML, "total"),
        ("devices", HTML, "max qubits"),
        ("doctor", HTML, "passed"),
    ]:
        assert part in cells[name].outputs[-1].data[kind], name
    assert float(re.search(r"accuracy: ([\d.]+)%", cells["training"].outputs[-1].text)[1]) > 90


def test_circuits_programs_and_layers_draw_themselves():
    circuit = qcc.Circuit(2)
    circuit.rx(circuit.param("w"), 1)
    circuit.expect("Z1")
    for owner in (circuit, run(circuit), QuantumLayer(circuit)):
        assert {"q0", "RX(w)", "Outputs: <Z1>", repr(owner)} <= set(texts(owner))
        assert "RX(w)" in texts(owner.draw())
        assert shown(owner.draw())[TEXT] == owner.draw().rstrip()
        assert shown(owner)[TEXT] == f"{owner!r}\n{owner.draw().rstrip()}"


def test_a_drawing_keeps_its_width_and_the_circuit_of_its_time():
    circuit = qcc.Circuit(1)
    for _ in range(12):
        circuit.h(0)
    narrow, wide = circuit.draw(30), circuit.draw()
    circuit.x(0)
    assert texts(narrow).count("q0") > texts(wide).count("q0") == 1
    assert "X" not in texts(wide)


@pytest.mark.parametrize("source", ["qubits 4; for i in 0..9000 { h 0; cx 0, 1 }", "qubits 900; h 0..900"])
def test_a_long_picture_is_cut_and_says_so(source):
    program = run(source)
    for value, height, size in [(program, 1600, 10**5), (program.draw(), 20_100, 10**6)]:
        picture = shown(value)[SVG]
        assert 0.8 * height < int(ElementTree.fromstring(picture).get("height")) < height
        assert len(picture) < size
        assert "H" in texts(value)
        assert texts(value)[-1].startswith("Only the top")
        assert "Left out" in shown(value)[TEXT].splitlines()[-1]


def test_what_cannot_be_drawn_gives_the_reason():
    @qml.qnode(qml.device("default.qubit", wires=2))
    def qnode(inputs, w):
        qml.RX(w * inputs[..., 5], 0)
        return qml.expval(qml.Z(0))

    layer, circuit = QuantumLayer.from_qnode(qnode, {"w": 1}), qcc.Circuit(1)
    with circuit.inverse():
        for value, reason in [
            (run("qubits 2000; h 0..2000"), "2000 wires"),
            (layer, "first call"),
            (circuit, "not complete"),
        ]:
            assert reason in " ".join(texts(value))
            assert reason in shown(value)[TEXT]
    layer(torch.rand(6))
    assert any(text.startswith("RX") for text in texts(layer))


def test_counts_and_likeliest_states_are_histograms():
    program = run("qubits 2; input t; ry(t) 0; cx 0, 1")
    counts = program.sample({"t": [[2.0]]}, shots=10)[0][0]
    counts.update({"00": 1000, "11": 4000})
    assert table(counts) == (
        [
            ["outcome", "count", "share", ""],
            ["00", "1,000", "20.0%", "█" * 5],
            ["11", "4,000", "80.0%", "█" * 20],
        ],
        "5,000 shots, 2 outcomes.",
    )
    rows, note = table(program.top({"t": 2.0}, count=1))
    assert (rows[1][:2], note) == (["11", "0.7081"], "1 outcome, with 70.8% of the probability.")


def test_a_large_histogram_says_what_it_leaves_out():
    counts = run("qubits 100; h 0..100").sample(shots=3000, seed=1)
    counts["1" * 100] = 7
    rows, note = table(counts)
    assert (len(rows), rows[1][:2]) == (33, ["1" * 100, "7"])
    assert "Left out: 2,969 outcomes with 2,969 shots." in note
    rows, note = table(run("qubits 300; x 0").sample())
    assert rows[1][0] == "0" * 64 + "…" + "0" * 63 + "1"
    assert "of 300 characters" in note
    assert "Left out: 32 outcomes with 50.0%" in table(run("qubits 6; h 0..6").top(count=64))[1]


def test_a_result_that_was_changed_falls_back_to_its_repr(capsys):
    counts, emptied, devices = run(BELL).sample(), run(BELL).sample(), run(BELL).devices
    counts["note"] = None
    emptied.clear()
    devices.append(3)
    assert [list(shown(value)) for value in (counts, emptied, devices)] == [[TEXT]] * 3
    assert capsys.readouterr() == ("", "")


def test_a_profiles_table_has_the_figures_of_its_text():
    source = "qubits 18; param t; for k in 0..3 { rx(t) 0..18; for i in 0..17 { cx i, i + 1 } }; expect Z(17)"
    profile = run(source).profile({"t": 1.0}, gradient=True)
    rows, notes = table(profile)
    lines, _, advice = str(profile).partition("\n\n")
    assert len(rows) > 5
    for row, line in zip(rows[1:-1], lines.splitlines()[1:-1], strict=True):
        assert " ".join(row[:4] + row[5:]).split() == line.split()
    assert notes.split() == advice.replace("`", "").split()

    steps = [{**profile.data["steps"][0], "ms": float(ms)} for ms in range(100)]
    rows, _ = table(dataclasses.replace(profile, data={"steps": steps, "total_ms": 4950.0}))
    assert rows[-2][:3] == ["40 shorter steps", "", "780\xa0ms"]


def test_devices_and_stats_are_tables():
    program = run(BELL)
    program.expect()
    [device] = program.devices
    assert table(program.devices) == table(device)
    assert table(device)[0] == [
        ["id", "name", "kind", "reason"],
        ["cpu", device.name, "cpu", "cpu was asked for"],
    ]
    assert ["method", "statevector"] in table(program.stats)[0]
    full = dataclasses.replace(device, memory_bytes=3 * 2**29, f64=False)
    assert table(full)[0][1][3:5] == ["1.5\xa0GiB", "no"]


def test_names_stay_text(checkup):
    assert table(checkup) == (
        [["id", "name", "kind", "result", "tests"], ["gpu:0", MARKUP, "gpu", "FAILED", f"1 test{MARKUP}"]],
        "Use cpu & wait.",
    )
    assert "<details open>" in shown(checkup)[HTML]
    assert table(qcc.Device("cpu", "cpu", f"{MARKUP}\0\ud800", ""))[0][1][1] == f"{MARKUP}\ufffd\ufffd"
    counts = run(BELL).sample()
    counts[MARKUP] = 1
    assert table(counts)[0][-1][0] == MARKUP

    class Named(QuantumLayer):
        def extra_repr(self):
            return MARKUP

    assert f"Named({MARKUP})" in texts(Named(BELL))


def test_results_still_act_as_the_built_in_types(checkup):
    program = run(BELL)
    counts = program.sample()
    plain = [(counts, dict), (program.top(), dict), (program.draw(), str), (checkup, str)]
    for value, kind in [*plain, (program.devices, list)]:
        assert isinstance(value, kind)
        assert (value, repr(value), str(value)) == (kind(value), repr(kind(value)), str(kind(value)))
        for again in (copy.copy(value), copy.deepcopy(value), pickle.loads(pickle.dumps(value))):
            assert (type(again), again) == (kind, value)
    for value, kind in plain:
        assert json.dumps(value) == json.dumps(kind(value))
        torch.save(value, file := io.BytesIO())
        assert torch.load(io.BytesIO(file.getvalue()), weights_only=True) == value
    assert sorted(bar.get_height() for bar in plot_histogram(counts).axes[0].patches) == sorted(
        counts.values()
    )


class StopError(Exception):
    pass


def stop(share):
    raise StopError(share, threading.current_thread())


def report(*shares, is_complete=True):
    """What the native module does during a long call."""
    for share in shares:
        _progress.advance(share)
    _progress.finish(is_complete)


def test_a_callback_hears_of_a_call_on_another_thread_and_can_stop_it():
    program = run(
        "qubits 20; input t; for k in 0..50 { rx(t) 0..20; for i in 0..19 { cx i, i + 1 } }; expect Z(19)"
    )
    with qcc.progress(stop), ThreadPoolExecutor(1) as pool, pytest.raises(StopError) as raised:
        pool.submit(program.expect, {"t": torch.rand(2000)}).result()
    share, thread = raised.value.args
    assert 0 <= share < 1
    assert thread is not threading.current_thread()
    assert program.expect({"t": 0.0}) == pytest.approx(1)


def test_the_latest_setting_holds(monkeypatch):
    monkeypatch.setattr(_progress, "_settings", [])
    outer, inner = [], []
    report(0.1)
    qcc.progress(outer.append)
    with qcc.progress(inner.append):
        report(0.2, 0.3)
        with qcc.progress(False):
            report(0.4)
    report(0.5, is_complete=False)
    qcc.progress(False)
    report(0.6)
    assert (outer, inner) == ([0.5], [0.2, 0.3, 1.0])


def test_a_callbacks_own_calls_report_nothing():
    heard = []
    with qcc.progress(lambda share: (heard.append(share), report(0.9))):
        report(0.1, 0.2)
    assert heard == [0.1, 0.2, 1.0]


def test_only_a_long_call_shows_a_bar(monkeypatch, capsys):
    with qcc.progress():
        monkeypatch.setattr(_progress, "_PATIENCE", float("inf"))
        report(0.25)
        assert capsys.readouterr() == ("", "")
        monkeypatch.setattr(_progress, "_PATIENCE", 0)
        report(0.25, 0.5)
        assert "qcc:  25%" in capsys.readouterr().err


def test_progress_names_what_is_wrong(monkeypatch):
    with pytest.raises(qcc.InputError, match="True, False or a function, not str"):
        qcc.progress("on")
    monkeypatch.setitem(sys.modules, "tqdm.auto", None)
    with pytest.raises(ModuleNotFoundError, match="pip install tqdm"):
        qcc.progress()
    with qcc.progress(stop), pytest.raises(StopError):
        _progress.advance(0.5)
    _progress.finish(False)
