"""Runs the Python examples, and the Python blocks of the documentation."""

import re
import runpy
import sys
from pathlib import Path

import numpy as np
import pytest
from scipy.linalg import expm

ROOT = Path(__file__).parents[2]
BLOCK = re.compile(r"^```python\n(.*?)^```$", re.DOTALL | re.MULTILINE)
PAGES = [
    page for page in [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")] if BLOCK.search(page.read_text("utf-8"))
]


@pytest.fixture
def example(monkeypatch, tmp_path, capsys):
    def run(name, *args):
        monkeypatch.chdir(tmp_path)
        monkeypatch.syspath_prepend(ROOT / "examples")
        monkeypatch.setattr(sys, "argv", [name, *args])
        runpy.run_path(str(ROOT / "examples" / name), run_name="__main__")
        return capsys.readouterr().out

    return run


def accuracy(printed):
    return float(re.search(r"held-out accuracy: ([\d.]+)%", printed)[1])


def test_the_digits_classifier_learns(example, tmp_path):
    assert accuracy(example("digits.py", "--qubits=8", "--epochs=5")) > 85
    assert (tmp_path / "loss.png").read_bytes().startswith(b"\x89PNG")


def test_the_optax_classifier_learns(example):
    assert accuracy(example("optax_classifier.py", "--steps=150")) > 90


def test_training_with_a_devices_noise_beats_training_without(example, tmp_path):
    printed = example("noisy_digits.py", "--strengths=64", "--epochs=2")
    (ideal, _), (without_noise, with_noise) = (
        map(float, row) for row in re.findall(r"(\S+)% +(\S+)%", printed)
    )
    assert ideal > 70
    assert without_noise + 10 < with_noise
    assert (tmp_path / "noise.png").read_bytes().startswith(b"\x89PNG")


def test_mnist_trains_alike_before_and_after_the_change_of_device(example):
    printed = example("mnist.py", "--side=3", "--layers=1", "--images=2000", "--batch=32", "--slow-steps=3")
    assert "estimated from 3 of its 50 steps" in printed
    assert len(re.findall(r"first epoch: [\d.]+ s", printed)) == 3
    changed, traced = map(float, re.findall(r"loss: within (\S+)", printed))
    assert max(changed, traced) < 1e-5
    # Nine pixels say little about a digit, but a guess gets 10%.
    assert all(accuracy(part) > 20 for part in printed.split("from_qnode"))


def test_the_convolutional_network_learns(example, tmp_path):
    assert accuracy(example("qcnn.py", "--levels=2", "--epochs=1")) > 85
    assert (tmp_path / "qcnn.png").read_bytes().startswith(b"\x89PNG")


def test_the_domain_wall_melts_as_free_fermions_do(example, tmp_path):
    printed = example("spin_chain.py", "--spins=10", "--time=4", "--steps=40")
    free, critical, gapped = map(float, re.findall(r"(\S+) spins have crossed", printed))
    hopping = (np.eye(10, k=1) + np.eye(10, k=-1)) / 2
    assert free == pytest.approx((np.abs(expm(-4j * hopping)[:5, 5:]) ** 2).sum(), abs=2e-3)
    assert free > critical > gapped > 0
    assert (tmp_path / "magnetisation.png").read_bytes().startswith(b"\x89PNG")


def test_the_physics_informed_network_solves_the_oscillator(example, tmp_path):
    printed = example("pinn.py", "--steps=100")
    assert float(re.search(r"largest error: (\S+)", printed)[1]) < 0.01
    assert (tmp_path / "oscillator.png").read_bytes().startswith(b"\x89PNG")


def test_the_autoencoder_reconstructs_held_out_states(example, tmp_path):
    before, mean, worst = map(float, re.findall(r"\b\d\.\d{4}\b", example("autoencoder.py")))
    assert before < 0.5
    assert 0.99 < mean <= 1
    assert worst > 0.98
    assert (tmp_path / "autoencoder.png").read_bytes().startswith(b"\x89PNG")


def test_the_natural_gradient_reaches_the_ground_state_first(example, tmp_path):
    printed = example("molecule.py", "--steps=60", "--step-sizes", "0.4", "1.2")
    exact, natural, plain = map(float, re.findall(r"(\S+) Ha", printed))
    assert natural == pytest.approx(exact, abs=1e-5)
    assert exact + 1e-3 < plain < exact + 0.1
    assert (tmp_path / "molecule.png").read_bytes().startswith(b"\x89PNG")


def test_the_kernel_separates_the_moons(example):
    assert accuracy(example("kernel.py")) > 90


def test_qaoa_finds_the_largest_cut(example, tmp_path):
    assert "best cut of 200 shots: 12," in example("qaoa.py")
    (tmp_path / "edges.csv").write_text("0,1,1\n1,2,2\n0,2,4\n")
    assert "best cut of 200 shots: 6," in example("qaoa.py", "edges.csv")


@pytest.mark.parametrize("page", sorted(PAGES), ids=lambda page: page.name)
def test_the_blocks_of_a_page_run_in_order(page, monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    text, names = page.read_text("utf-8"), {"__name__": "page"}
    for block in BLOCK.finditer(text):
        # Blank lines ahead, so that a traceback names the line of the page.
        exec(compile("\n" * text.count("\n", 0, block.start(1)) + block[1], str(page), "exec"), names)
