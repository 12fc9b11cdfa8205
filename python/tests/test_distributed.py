"""A state on several ranks or adapters gives what one device gives."""

import functools
import pickle

import numpy as np
import pytest
from distributed_cases import outputs
from launching import mpirun, python, reports, run, two_adapters

TOLERANCE = {"f32": 1e-4, "f64": 1e-9}

SHARED = {
    "pure": {"kind": "pure", "qubits": 9, "precision": "f64", "split": "state"},
    "auto": {"kind": "pure", "qubits": 12, "precision": "f32"},
    "batch": {"kind": "pure", "qubits": 8, "precision": "f64", "split": "state", "batch": (2,), "depth": 4},
    "dynamic": {"kind": "dynamic", "qubits": 8, "precision": "f64", "split": "state"},
    "density": {"kind": "noisy", "qubits": 5, "precision": "f64", "split": "state", "method": "density"},
    "trajectories": {"kind": "trajectories", "qubits": 8, "precision": "f64", "split": "state", "depth": 4},
}
DEALT = {
    "dealt batch": {"kind": "pure", "qubits": 6, "precision": "f64", "batch": (3, 3)},
    "dealt short batch": {"kind": "pure", "qubits": 6, "precision": "f32", "batch": (3,), "split": "batch"},
    "dealt dynamic": {"kind": "dynamic", "qubits": 6, "precision": "f64", "batch": (9,)},
    "dealt density": {"kind": "noisy", "qubits": 4, "precision": "f64", "batch": (9,), "method": "density"},
    "dealt trajectories": {"kind": "trajectories", "qubits": 6, "precision": "f64"},
}
# These divide the world into communicators of that size.
GROUPS = {
    "pairs": {**SHARED["pure"], "ranks": 2},
    "alone": {**SHARED["pure"], "ranks": 1},
}
ON_ADAPTERS = {
    "pure": {"kind": "pure", "qubits": 7},
    "dynamic": {"kind": "dynamic", "qubits": 6},
    "density": {"kind": "noisy", "qubits": 4, "method": "density"},
}
SMALL_ON_GPU = {"depth": 4, "precision": "f32", "split": "state", "kernels": "table"}


def launch(folder, cases, ranks=None, variables=()):
    """The cases with their seeds, and the report of each rank."""
    cases = {
        name: {"seed": 100 * (ranks or 1) + place, "device": "cpu", "threads": 1, **case}
        for place, (name, case) in enumerate(cases.items())
    }
    (folder / "cases.pickle").write_bytes(pickle.dumps(cases))
    script = python("distributed_cases.py")
    command = mpirun("-n", ranks, *script, "--mpi") if ranks else script
    return cases, reports(run(command, folder, variables), folder, ranks or 1)


@pytest.fixture(scope="module")
def on_ranks(tmp_path_factory):
    """One launch for each number of ranks."""

    @functools.cache
    def launched(ranks):
        cases = SHARED | DEALT | (GROUPS if ranks == 4 else {})
        return launch(tmp_path_factory.mktemp("ranks"), cases, ranks)

    return launched


@pytest.fixture(scope="module")
def on_adapters(tmp_path_factory):
    cases = {name: {**case, **SMALL_ON_GPU, "device": "gpu:0,gpu:1"} for name, case in ON_ADAPTERS.items()}
    return launch(tmp_path_factory.mktemp("adapters"), cases, variables=two_adapters())


def assert_close(found, expected, tolerance, name):
    if isinstance(expected, list):
        for pair in zip(found, expected, strict=True):
            assert_close(*pair, tolerance, name)
    elif isinstance(expected, dict):
        assert list(found) == list(expected), name
        assert_close(list(found.values()), list(expected.values()), tolerance, name)
    else:
        np.testing.assert_allclose(found, expected, rtol=0, atol=tolerance, err_msg=name, strict=True)


def assert_drawn_alike(found, expected):
    """Each bit, and the parity of each pair of bits, is as often 1 in both, within five standard errors."""
    assert found.shape == expected.shape

    def shares(bits):
        bits = np.concatenate([bits, np.zeros_like(bits[..., :1])], axis=-1)
        return (bits[..., None] ^ bits[..., None, :]).mean(axis=-3)

    first, second = shares(found), shares(expected)
    mean = (first + second) / 2
    assert (abs(first - second) <= 5 * np.sqrt(2 * mean * (1 - mean) / found.shape[-2])).all()


def check(launched, name):
    """Compares a case with the CPU of this process, and gives the exchanges of each output."""
    cases, everyone = launched
    for report in everyone:
        assert "error" not in report[name], report[name]["error"]
    case = {key: value for key, value in cases[name].items() if key not in ("ranks", "split", "kernels")}
    expected, _ = outputs(**case | {"device": "cpu"})
    size = cases[name].get("ranks", len(everyone))
    for rank, report in enumerate(everyone):
        for output, (found, _) in report[name]["outputs"].items():
            np.testing.assert_equal(found, everyone[rank - rank % size][name]["outputs"][output][0], output)
    for report in everyone[::size]:
        for output, (wanted, _) in expected.items():
            found, _ = report[name]["outputs"][output]
            if output == "sample_bits":
                assert_drawn_alike(found, wanted)
            elif output == "estimate":
                errors = np.hypot(found.standard_errors, wanted.standard_errors)
                assert (abs(found.values - wanted.values) <= 5 * errors).all()
                np.testing.assert_allclose(found.standard_errors, wanted.standard_errors, rtol=0.5)
            elif output != "unseeded":
                assert_close(found, wanted, TOLERANCE[case["precision"]], output)
    return {output: exchanges for output, (_, exchanges) in everyone[0][name]["outputs"].items()}


@pytest.mark.parametrize("name", SHARED)
@pytest.mark.parametrize("ranks", [2, 3, 4, 8])
def test_ranks_that_share_a_state_match_one_device(on_ranks, ranks, name):
    exchanges = check(on_ranks(ranks), name)
    if name == "auto":
        # Its rows may be dealt out.
        del exchanges["jacobian"]
    assert all(exchanges.values()), exchanges


@pytest.mark.parametrize("name", DEALT)
@pytest.mark.parametrize("ranks", [2, 3, 4, 8])
def test_rows_that_are_dealt_out_match_one_device_and_exchange_nothing(on_ranks, ranks, name):
    exchanges = check(on_ranks(ranks), name)
    assert not any(exchanges.values()), exchanges


def test_a_warning_explains_a_count_of_ranks_that_is_no_power_of_two(on_ranks):
    for report in on_ranks(3)[1]:
        assert any("only 2 of the 3 ranks" in warning for warning in report["pure"]["warnings"])
        assert not report["dealt batch"]["warnings"]
    assert not on_ranks(4)[1][0]["pure"]["warnings"]


def test_a_communicator_may_have_some_of_the_ranks_or_only_one(on_ranks):
    assert all(check(on_ranks(4), "pairs").values())
    assert "1/2 of the state" in on_ranks(4)[1][3]["pairs"]["devices"][0].reason
    assert not any(check(on_ranks(4), "alone").values())


@pytest.mark.parametrize("name", ON_ADAPTERS)
def test_lavapipe_and_swiftshader_share_a_state(on_adapters, name):
    exchanges = check(on_adapters, name)
    assert all(exchanges.values()), exchanges
    names = " ".join(device.name for device in on_adapters[1][0][name]["devices"])
    assert "llvmpipe" in names and "SwiftShader" in names


def test_each_rank_takes_the_adapter_of_its_local_rank(tmp_path):
    case = {**ON_ADAPTERS["pure"], **SMALL_ON_GPU, "device": "gpu"}
    launched = launch(tmp_path, {"pure": case}, 2, two_adapters())
    assert all(check(launched, "pure").values())
    for report in launched[1]:
        # Each rank lists the devices of all.
        assert [device.id for device in report["pure"]["devices"]] == ["gpu:0", "gpu:1"]
        assert "LOCAL_RANK=1" in report["pure"]["devices"][1].reason
