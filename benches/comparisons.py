"""The comparisons. Each prints Markdown tables, and fails if two answers disagree."""

import json
from collections.abc import Callable
from functools import partial
from pathlib import Path
from statistics import geometric_mean
from typing import Any

import workloads
from harness import MB, ROOT, Bench, Failure, check_close, ms, row, table, times
from timing import best_of

F32_PEERS = ["qsim-f2", "qsim-f3", "qsim-f4", "qsim-f5", "prism-q"]
F64_PEERS = ["prism-q", "aer-f64", "qulacs", "lightning-f64"]
MODELS = [("chain", 16, 32), ("deep", 4, 256), ("deep", 10, 256), ("deep", 16, 32)]


def simulate(bench: Bench, names: list[str], circuit: Path, precision: str, repeats: int) -> dict[str, float]:
    """Each simulator's seconds, after its state has been checked against that of the qcc command."""
    state = bench.scratch / "state.npy"
    bench.qcc("run", circuit, "--device=cpu", f"--precision={precision}", "--state", state)
    seconds = {}
    # One process for each library, so that no other's threads spin beside it.
    for library in dict.fromkeys(name.split("-")[0] for name in names):
        own = [name for name in names if name.split("-")[0] == library]
        results, _ = bench.work(
            "simulators", "measure", simulators=own, circuit=str(circuit), state=str(state), repeats=repeats
        )
        for name, result in results.items():
            tolerance = 1e-10 if precision == "f64" and name in F64_PEERS else 1e-6
            check_close(f"{name} on {circuit.stem}, 1 - fidelity", [result["infidelity"]], [0], tolerance)
            seconds[name] = result["seconds"]
    state.unlink()
    return seconds


def sample(bench: Bench, circuit: Path, *flags: str) -> tuple[float, float]:
    """Seconds and peak bytes of a whole qcc process, from source text to 1,000 samples."""
    run = partial(bench.qcc, "run", circuit, "--device=cpu", "--shots=1000", "--json", *flags)
    seconds, finished = best_of(run, bench.options.repeats)
    return seconds, finished.peak_bytes


def summarise(ratios: list[float], blanks: int) -> None:
    row("geometric mean", *[""] * blanks, f"**{times(geometric_mean(ratios))}**")


def whole_process(bench: Bench, qubits: int, precision: str, peers: list[str]) -> None:
    peers = bench.options.peers or peers
    state_bytes = 2**qubits * (8 if precision == "f32" else 16)
    title = f"CPU, {precision}, {qubits} qubits, whole process; the state is {state_bytes / MB:.0f} MB"
    table(title, "circuit", "qcc MB", "qcc ms", *(f"{peer} ms" for peer in peers), "best peer / qcc")
    ratios = []
    for family in bench.families():
        circuit = bench.circuit(family, qubits)
        theirs = simulate(bench, peers, circuit, precision, bench.options.repeats)
        ours, peak = sample(bench, circuit, f"--precision={precision}")
        ratios.append(min(theirs.values()) / ours)
        row(family, f"{peak / MB:.0f}", ms(ours), *(ms(theirs[peer]) for peer in peers), times(ratios[-1]))
    summarise(ratios, len(peers) + 2)


def cpu(bench: Bench) -> None:
    """f32 at 24 and 27 qubits against qsim and prism-q, with peak memory"""
    for qubits in bench.qubits(24, 27):
        whole_process(bench, qubits, "f32", F32_PEERS)


def cpu_f64(bench: Bench) -> None:
    """f64 at 24 qubits against prism-q, Aer, Qulacs and Lightning"""
    for qubits in bench.qubits(24):
        whole_process(bench, qubits, "f64", F64_PEERS)


def cpu_small(bench: Bench) -> None:
    """f32 at 16 and 20 qubits in process, from text to the state, against qsim and prism-q"""
    names = ["qcc", *(bench.options.peers or F32_PEERS)]
    for qubits in bench.qubits(16, 20):
        title = f"CPU, f32, {qubits} qubits, in process"
        table(title, "circuit", *(f"{name} ms" for name in names), "best peer / qcc")
        ratios = []
        for family in bench.families():
            seconds = simulate(bench, names, bench.circuit(family, qubits), "f32", 5 * bench.options.repeats)
            ratios.append(min(seconds[peer] for peer in names[1:]) / seconds["qcc"])
            row(family, *(ms(seconds[name]) for name in names), times(ratios[-1]))
        summarise(ratios, len(names))


def threads(bench: Bench) -> None:
    """two threads against one at 24 qubits"""
    for qubits in bench.qubits(24):
        table(f"Threads, {qubits} qubits, whole process", "circuit", "one ms", "two ms", "one / two")
        ratios = []
        for family in bench.families():
            one, two = (sample(bench, bench.circuit(family, qubits), f"--threads={n}")[0] for n in (1, 2))
            ratios.append(one / two)
            row(family, ms(one), ms(two), times(ratios[-1]))
        summarise(ratios, 2)


def gpu(bench: Bench) -> None:
    """warm GPU kernels against -O0 at 20 qubits"""
    tiers = {"-O0": "-O0", "table": "--kernels=table", "generated": "--kernels=generated"}
    for qubits in bench.qubits(20):
        table(f"GPU, {qubits} qubits, warm", "circuit", *(f"{tier} ms" for tier in tiers), "-O0 / generated")
        ratios = []
        for family in bench.families(["grid", "ansatz", "qaoa"]):
            run = partial(bench.qcc_json, "run", bench.circuit(family, qubits), "--top=8")
            expected = list(run("--device=cpu")["rows"][0]["probabilities"].values())
            seconds = {}
            for tier, flag in tiers.items():
                result = run(
                    f"--device={bench.options.device}", flag, f"--repeat={bench.options.repeats + 1}"
                )
                found = list(result["rows"][0]["probabilities"].values())
                check_close(f"{family}, {tier}, against the CPU", found, expected, 1e-3 * expected[0])
                seconds[tier] = result["stats"]["run_ms"] / 1e3
            ratios.append(seconds["-O0"] / seconds["generated"])
            row(family, *map(ms, seconds.values()), times(ratios[-1]))
        summarise(ratios, len(tiers))
        device = result["devices"][0]
        caveat = " It is a CPU, so these are not GPU times." if device["kind"] != "gpu" else ""
        print(f"\nAdapter: {device['name']}.{caveat}")


def passes(bench: Bench) -> None:
    """GPU sweeps over the state, readout included, at 24 qubits, with 16 and 32 KiB of workgroup memory"""
    for qubits in bench.qubits(24):
        table(f"GPU sweeps, {qubits} qubits", "circuit", "16 KiB", "32 KiB")
        counts = []
        for family in bench.families():
            plan = partial(bench.qcc_json, "compile", bench.circuit(family, qubits), "--emit=plan")
            counts.append([plan(f"--workgroup-memory={size}KiB")["passes"] for size in (16, 32)])
            row(family, *counts[-1])
        row("all", *(f"**{sum(column)}**" for column in zip(*counts, strict=True)))


def ranks_against_threads(bench: Bench, qubits: int) -> None:
    columns = ["two threads ms", "two ranks ms", "ranks / threads", "the same without start-up"]
    table(f"Two ranks of one thread, {qubits} qubits, whole process", "circuit", *columns)

    def measure(circuit: Path, ranks: int) -> tuple[float, float, list[float]]:
        """The seconds of the whole process and of its run alone, and the largest probabilities."""
        runs = []

        def run(*flags: str) -> Any:
            finished = bench.launch(
                ranks, circuit, "--device=cpu", f"--threads={2 // ranks}", "--json", *flags
            )
            return json.loads(finished.output)

        likeliest = list(run("--top=8")["rows"][0]["probabilities"].values())
        whole, _ = best_of(lambda: runs.append(run("--shots=1000")["stats"]["run_ms"]), bench.options.repeats)
        return whole, min(runs) / 1e3, likeliest

    def report(name: str, one: float, two: float, run_of_one: float, run_of_two: float) -> None:
        row(name, ms(one), ms(two), times(two / one), times(run_of_two / run_of_one))

    seconds = []
    for family in bench.families():
        circuit = bench.circuit(family, qubits)
        (one, run_of_one, expected), (two, run_of_two, found) = measure(circuit, 1), measure(circuit, 2)
        check_close(f"{family}, two ranks against one process", found, expected, 1e-3 * expected[0])
        seconds.append((one, two, run_of_one, run_of_two))
        report(family, *seconds[-1])
    report("**all**", *map(sum, zip(*seconds, strict=True)))


def planned_exchanges(bench: Bench, qubits: int) -> None:
    table(f"Exchanges among four ranks, {qubits} qubits", "circuit", "exchanges", "MB sent")
    counts = []
    for family in bench.families():
        plan = bench.qcc_json("compile", bench.circuit(family, qubits), "--device=cpu", "--ranks=4")
        counts.append((plan["exchanges"], round(plan["exchanged_bytes"] / MB)))
        row(family, *counts[-1])
    row("all", *(f"**{sum(column)}**" for column in zip(*counts, strict=True)))


def memory_of_a_rank(bench: Bench, qubits: int) -> None:
    columns = ["output", "largest rank MB", "a quarter of the state MB"]
    table(f"Peak memory among four ranks, {qubits} qubits", "circuit", *columns)
    state = bench.scratch / "state.npy"
    for family in bench.families(["grid"]):
        circuit = bench.circuit(family, qubits)
        for output, flag in (("1,000 shots", "--shots=1000"), ("--state", f"--state={state}")):
            peak = bench.launch(4, circuit, "--device=cpu", "--threads=1", "--json", flag).peak_bytes
            row(family, output, f"{peak / MB:.0f}", f"{8 * 2**qubits / 4 / MB:.0f}")
        state.unlink()


def distributed(bench: Bench) -> None:
    """two MPI ranks against two threads at 26 qubits; the exchanges and the memory of four ranks at 28"""
    for qubits in bench.qubits(26):
        ranks_against_threads(bench, qubits)
    for qubits in bench.qubits(28):
        planned_exchanges(bench, qubits)
        memory_of_a_rank(bench, qubits)


def training(bench: Bench) -> None:
    """training steps through QuantumLayer, from_qnode and qcc.qubit against PennyLane's devices"""
    peers = ["default.qubit", "lightning.qubit"]
    ours = bench.options.engines or ["QuantumLayer", "from_qnode", "qcc.qubit"]
    columns = ["engine", "first call ms", "step ms", "faster PennyLane device / this", "Lightning / this"]
    table("Training step", "model, qubits, batch", *columns)
    for model, n, batch in bench.options.models or MODELS:
        step = partial(
            bench.work, "training", "step", model=model, n=n, batch=batch, repeats=bench.options.repeats
        )
        results = {engine: step(engine=engine)[0] for engine in peers + ours}
        best, reference = min(results[peer]["seconds"] for peer in peers), results["default.qubit"]
        for engine, result in results.items():
            got, wanted = ([r["loss"], *r["gradient"]] for r in (result, reference))
            check_close(f"{engine} on {model}, {n}, {batch}", got, wanted, 1e-3 * max(1, *map(abs, wanted)))
            ratios = (
                times(other / result["seconds"]) for other in (best, results["lightning.qubit"]["seconds"])
            )
            row(f"{model}, {n}, {batch}", engine, ms(result["first"]), ms(result["seconds"]), *ratios)


def rivals(bench: Bench) -> None:
    """the gradient of the deep model against MindQuantum and TensorCircuit-NG"""
    table("Gradient of deep", "qubits, batch", "engine", "first call ms", "later ms", "this / qcc")
    for _, n, batch in (sizes for sizes in bench.options.models or MODELS if sizes[0] == "deep"):
        # TensorCircuit's first call takes minutes at 10 qubits, and longer with each further one.
        peers = bench.options.peers or (["mindquantum", "tensorcircuit"] if n <= 10 else ["mindquantum"])
        run = partial(bench.work, "rivals", "gradient", n=n, batch=batch, repeats=bench.options.repeats)
        results = {engine: run(engine=engine)[0] for engine in ["qcc", *peers]}
        ours = results["qcc"]
        for peer in peers:
            theirs = results[peer]["gradient"]
            check_close(f"{peer} on {n}, {batch}", ours["gradient"], theirs, 1e-3 * max(1, *map(abs, theirs)))
        for engine, result in results.items():
            ratio = times(result["seconds"] / ours["seconds"])
            row(f"{n}, {batch}", engine, ms(result["first"]), ms(result["seconds"]), ratio)


def gradients(bench: Bench) -> None:
    """a VJP's time and memory as depth and outputs grow, and memory over 10,000 steps"""
    for n in bench.qubits(16, 20):
        batch = max(1, 2**21 >> n)
        title = f"Vector-Jacobian product, {n} qubits, batch {batch}"
        table(title, "layers", "outputs", "process MB", "forward ms", "VJP ms", "VJP / forward")
        for layers, outputs in ((6, n), (48, n), (6, 8 * n)):
            sizes = {"n": n, "batch": batch, "layers": layers, "outputs": outputs}
            result, peak = bench.work("gradients", "vjp", **sizes, repeats=bench.options.repeats)
            forward, vjp = result["forward"], result["vjp"]
            row(layers, outputs, f"{peak / MB:.0f}", ms(forward), ms(vjp), times(vjp / forward))
    steps = bench.options.count or 10_000
    table("Memory while training deep, 6, 32", "steps", "process MB")
    resident, _ = bench.work("training", "memory_over_steps", n=6, batch=32, steps=steps)
    for done, size in zip((steps // 10, steps), resident, strict=True):
        row(done, f"{size / MB:.1f}")


def sweep(bench: Bench) -> None:
    """a 1,000-point sweep of a 12-qubit efficient_su2 against Aer's Estimator"""
    points, engines = bench.options.count or 1000, ["qcc", "qcc-f32", "aer", "aer-tuned"]
    ratios = ["best Aer / qcc", "best Aer / qcc-f32"]
    table(f"Estimator, {points} points", "qubits", *(f"{engine} ms" for engine in engines), *ratios)
    for n in bench.qubits(12):
        run = partial(bench.work, "sweep", "measure", n=n, points=points, repeats=bench.options.repeats)
        results = [run(engine=engine)[0] for engine in engines]
        for other in results[1:]:
            check_close("the sweep", results[0]["values"], other["values"], 1.5e-4 * n)
        seconds = [result["seconds"] for result in results]
        row(n, *map(ms, seconds), *(times(min(seconds[2:]) / ours) for ours in seconds[:2]))


def compiler(bench: Bench) -> None:
    """parsing and compiling a million gates on 12 qubits, and a tenth of that"""
    most = bench.options.count or 1_000_000
    for n in bench.qubits(12):
        table(f"Parse and compile, {n} qubits, whole process", "gates", "peak MB", "ms", "against a tenth")
        spent = []
        for count in (most // 10, most):
            path = bench.scratch / "long.qasm"
            with path.open("w") as file:
                file.write(workloads.header(n))
                file.writelines(f"{gate}\n" for gate in workloads.random_gates(n, count, bench.options.seed))
            run = partial(bench.qcc, "compile", path, "--emit=plan", "--device=cpu", "--json")
            seconds, finished = best_of(run, bench.options.repeats)
            spent.append(seconds)
            row(count, f"{finished.peak_bytes / MB:.0f}", ms(seconds), times(seconds / spent[0]))


def shots(bench: Bench) -> None:
    """a million shots of teleportation"""
    count = bench.options.count or 1_000_000
    table("Teleportation, whole process", "shots", "ms")
    run = partial(bench.qcc, "run", ROOT / "examples" / "teleport.qasm", f"--shots={count}", "--json")
    seconds, finished = best_of(run, bench.options.repeats)
    if sum(json.loads(finished.output)["rows"][0]["counts"].values()) != count:
        raise Failure("teleportation: the counts do not add up to the shots")
    row(count, ms(seconds))


def monitored(bench: Bench) -> None:
    """200 shots of a 16-qubit circuit with mid-circuit measurements against Aer, and a branch's memory"""
    count, engines = bench.options.count or 200, ["qcc", "aer", "aer-branching"]
    columns = (f"{engine} ms" for engine in engines)
    table(f"Mid-circuit measurements, {count} shots", "qubits", *columns, "best Aer / qcc")
    run = partial(bench.work, "monitored", "measure", seed=bench.options.seed)
    for n in bench.qubits(16):
        ours, *theirs = (run(engine=e, n=n, shots=count, repeats=bench.options.repeats)[0] for e in engines)
        for other in theirs:
            check_close("the frequency of a bit", ours["ones"], other["ones"], spread(count))
        best = min(other["seconds"] for other in theirs)
        row(n, *(ms(result["seconds"]) for result in (ours, *theirs)), times(best / ours["seconds"]))
    # With so many layers no qubit can be reused.
    table("One shot of 20 such layers", "qubits", "state MB", "process MB", "beyond a 4-qubit run, in states")
    (_, least), (_, peak) = (run(engine="qcc", n=n, shots=1, repeats=1, layers=20) for n in (4, 26))
    row(26, f"{8 * 2**26 / MB:.0f}", f"{peak / MB:.0f}", f"{(peak - least) / (8 * 2**26):.2f}")


JOB_COLUMNS = ["job", "qubits", "peer", "peer ms", "qcc ms", "peer / qcc"]


def compare_job(
    bench: Bench,
    module: str,
    job: str,
    function: str,
    peers: list[str],
    tolerance: float | None,
    **sizes: object,
) -> None:
    """A row for each peer. Without a tolerance, the answers must agree to a thousandth of the largest."""
    run = partial(
        bench.work, module, function, **sizes, seed=bench.options.seed, repeats=bench.options.repeats
    )
    ours, _ = run(engine="qcc")
    for peer in peers:
        theirs, _ = run(engine=peer)
        allowed = tolerance or 1e-3 * max(map(abs, theirs["answer"]))
        check_close(f"{peer} on {job}", ours["answer"], theirs["answer"], allowed)
        ratio = times(theirs["seconds"] / ours["seconds"])
        row(job, sizes["n"], peer, ms(theirs["seconds"]), ms(ours["seconds"]), ratio)
        if "first" in ours:
            first, other = ours["first"], theirs["first"]
            row(f"{job}, first call", sizes["n"], peer, ms(other), ms(first), times(other / first))


def spread(shots: int) -> float:
    """Five standard deviations of the difference between two frequencies."""
    return 5 * (0.5 / shots) ** 0.5


def noise(bench: Bench) -> None:
    """noisy expectations, shots and training steps against Aer, qsim and default.mixed"""
    table("Noise", *JOB_COLUMNS)
    count, compare = bench.options.count or 500, partial(compare_job, bench, "noise")
    for n in bench.qubits(11):
        compare("noisy-exact", "exact", ["aer"], 1e-5, n=n)
    for kind in ("pauli", "thermal"):
        for n in bench.qubits(16):
            compare(
                f"noisy-shots-{kind}", "shots", ["qsim", "aer"], spread(count), kind=kind, n=n, count=count
            )
    for n in bench.qubits(4, 8):
        compare(f"noisy-training-{n}", "training", ["default.mixed"], None, n=n, batch=64 if n <= 4 else 8)


def dynamic(bench: Bench) -> None:
    """shots of 100 qubits against Aer, and postselection and snapshots against default.qubit"""
    table("Wide circuits, postselection and snapshots", *JOB_COLUMNS)
    count, compare = bench.options.count or 2000, partial(compare_job, bench, "dynamic")
    for n in bench.qubits(100):
        compare("wide-shots", "wide_shots", ["aer-mps"], spread(count), n=n, count=count)
    for n in bench.qubits(14):
        compare("postselect", "postselect", ["default.qubit"], None, n=n)
    for n in bench.qubits(12):
        compare("snapshots", "snapshots", ["default.qubit"], None, n=n)


def research(bench: Bench) -> None:
    """higher derivatives, states, chemistry and evolution against default.qubit and Lightning"""
    table("Higher derivatives, states, chemistry and evolution", *JOB_COLUMNS)
    compare = partial(compare_job, bench, "research")
    compare("pinn", "pinn", ["default.qubit"], None, n=8)
    compare("fidelity", "fidelity", ["default.qubit"], None, n=12)
    for ansatz in ("uccsd", "givens"):
        compare(ansatz, "water", ["lightning.qubit"], None, n=14, ansatz=ansatz)
    compare("trotter", "ising", ["default.qubit"], None, n=12, is_exact=False)
    compare("evolve", "ising", ["default.qubit"], None, n=9, is_exact=True)
    compare("hermitian", "hermitian", ["default.qubit"], None, n=8)
    table("A third derivative on 18 qubits, for a batch of 4", "layers", "peak MB of the process")
    for layers in (6, 48):
        row(layers, f"{bench.work('research', 'deep_pinn', n=18, layers=layers, batch=4)[1] / MB:.0f}")


def frameworks(bench: Bench) -> None:
    """traced QNodes under autograd and JAX, and a Qiskit network, against each framework's own simulator"""
    table("Traced QNodes and Qiskit Machine Learning", *JOB_COLUMNS)
    compare = partial(compare_job, bench)
    for ansatz in ("uccsd", "givens"):
        compare(
            "research", f"{ansatz}-jit", "water", ["lightning.qubit"], None, n=14, ansatz=ansatz, traces=True
        )
    for n in bench.qubits(4, 8):
        compare("frameworks", f"jax-{n}", "jax_step", ["default.qubit"], None, n=n)
    compare("frameworks", "qiskit-qnn", "qiskit_network", ["qiskit"], None, n=10)


COMPARISONS: dict[str, Callable[[Bench], None]] = {
    function.__name__.replace("_", "-"): function
    for function in (
        cpu,
        cpu_small,
        cpu_f64,
        threads,
        gpu,
        passes,
        distributed,
        training,
        rivals,
        gradients,
        sweep,
        compiler,
        shots,
        monitored,
        noise,
        dynamic,
        research,
        frameworks,
    )
}
