"""`Estimator`."""

from __future__ import annotations

import copy
import functools
import math
from collections.abc import Callable, Iterable, Mapping
from typing import TYPE_CHECKING, Any

import numpy as np
from qiskit.circuit import AnnotatedOperation, Barrier, Delay, Gate, Measure, Reset
from qiskit.primitives import BaseEstimatorV2, DataBin, PrimitiveResult, PubResult
from qiskit.primitives.containers.estimator_pub import EstimatorPub

from .._options import Options, Precision
from .._program import Floats, Program
from .._ranks import shared_generator
from ._batches import Batch, Observables, ObservablesPool, Request, batches, by_circuit, rows_of
from ._observables import terms_of
from ._primitives import FinishedJob, Primitive
from ._pubs import ReadPub, read_pubs
from ._runner import Converted, Runner, noisy_method, report
from ._saves import snapshots
from ._settings import Seed, draw_seed, generator

if TYPE_CHECKING:
    from typing_extensions import Unpack

# With fewer, the standard errors would themselves be unreliable.
_FEWEST_TRAJECTORIES = 100
_MOST_TRAJECTORIES = 10**9
# Any other instruction may be a channel, or hold one.
_NOISELESS = (Gate, AnnotatedOperation, Barrier, Delay, Measure, Reset)


class Estimator(Primitive, BaseEstimatorV2):
    """Exact expectation values, with Gaussian noise if a pub asks for a nonzero precision.

    `precision` here is that of the arithmetic, "f32" or "f64". Without it, a pub runs in f64 unless its
    parameter values are float32. It also takes the options of `qcc.compile`, and `options` in Aer's form.

    `noise_model` is Aer's, its dict or a path, and is copied now. Noisy values are estimated only if
    `method`, `trajectories` or a pub's precision allows it, and `stds` then has their standard errors.
    """

    __module__ = "qcc.qiskit"
    _DEFAULT = ("default_precision", 0.0)

    def __init__(
        self,
        *,
        default_precision: float = 0.0,
        seed: Seed = None,
        precision: Precision | None = None,
        noise_model: Any = None,
        options: Mapping[str, Any] | None = None,
        **keywords: Unpack[Options],
    ) -> None:
        simulator = {"precision": precision, "noise_model": noise_model, **keywords}
        super().__init__(default_precision, seed, options, simulator)

    @property
    def default_precision(self) -> float:
        return self._options.default_precision  # type: ignore[no-any-return]

    def run(self, pubs: Iterable[Any], *, precision: float | None = None) -> FinishedJob:
        runner, seed = self._current()
        precision = self.default_precision if precision is None else precision
        read = _requests(read_pubs(pubs, lambda pub: EstimatorPub.coerce(pub, precision), 2))
        results = {request: _blank(pub) for request, pub in read.items()}
        # Making one takes a tenth of a small run, and exact values need none.
        rng = functools.cache(lambda: generator(seed))
        ran: dict[str, Any] = {}
        for group in by_circuit(request for request in read if results[request].data.evs.size):
            runner.note_run(group[0].circuit)
            converted = runner.convert(group[0].circuit, for_shots=False)
            share_states = len(group) > 1 and not _may_take_trajectories(runner, group)
            for batch in batches(group, share_states):
                tables, program = _estimates(runner, converted, batch, rng)
                ran = report(program)
                method = noisy_method(ran)
                own = tables[..., program.outputs - len(batch.terms) :]
                for request, rows, columns in batch.members:
                    pub, result = read[request], results[request]
                    shape = pub.values.shape[:-1] if pub.values.size else ()
                    _fill(result.data, own[:, rows, columns], shape, pub.like.observables.shape)
                    result.metadata.update(method | snapshots(converted.saves, tables[0, rows], shape))
        for request, result in results.items():
            if request.accuracy and result.metadata.get("method") != "trajectories":
                # With an integer seed, Qiskit's reference starts anew for each pub.
                own_rng = shared_generator(
                    rng() if seed is None else generator(seed), runner.programs.options
                )
                result.data.evs[...] = own_rng.normal(result.data.evs, request.accuracy)
        return FinishedJob(PrimitiveResult(list(results.values()), metadata={"version": 2}), **ran)


def _requests(pubs: Iterable[ReadPub]) -> dict[Request, ReadPub]:
    found, pool = {}, ObservablesPool()
    known: dict[int, Observables] = {}
    for pub in pubs:
        like = pub.like
        if id(like) not in known:
            known[id(like)] = pool.intern(map(terms_of, like.observables.sparse_observables_array().flat))
        sets = rows_of(pub.values) if pub.values.shape[-1] else np.empty((1, 0))
        found[Request(like.circuit, sets, pub.asks, known[id(like)], like.precision)] = pub
    return found


def _may_take_trajectories(runner: Runner, requests: list[Request]) -> bool:
    """Those hold the light cones of all observables in one state, so joining pubs could widen it."""
    if runner.allows_estimates:
        return True
    if not any(each.accuracy for each in requests):
        return False
    others = (item.operation for item in requests[0].circuit.data if not item.is_standard_gate())
    return runner.model is not None or not all(isinstance(op, _NOISELESS) for op in others)


def _blank(pub: ReadPub) -> PubResult:
    shape = pub.like.shape
    metadata = {"target_precision": pub.like.precision, "circuit_metadata": pub.like.circuit.metadata}
    return PubResult(DataBin(evs=np.zeros(shape), stds=np.zeros(shape), shape=shape), metadata=metadata)


def _fill(data: DataBin, tables: Floats, sets: tuple[int, ...], observables: tuple[int, ...]) -> None:
    """Broadcasts the sets of parameters against the observables, which have these shapes."""
    if not data.shape:
        data.evs[()], data.stds[()] = tables.item(0), tables.item(1)
        return
    _, height, width = tables.shape
    rows, columns = np.arange(height).reshape(sets), np.arange(width).reshape(observables)
    data.evs[...], data.stds[...] = tables[0, rows, columns], tables[1, rows, columns]


def _estimates(
    runner: Runner, converted: Converted, batch: Batch, rng: Callable[[], np.random.Generator]
) -> tuple[Floats, Program]:
    """The values and their standard errors, shaped (2, sets, outputs)."""
    trajectories = _trajectories(runner.programs.options, batch)
    # The user's generator moves on only if trajectories are taken.
    seeds = copy.deepcopy(rng()) if trajectories or runner.allows_estimates else None
    parts = []
    for program, values, rows in converted.runs(batch.sets, batch.first.asks, batch.outputs(), trajectories):
        found = [_estimate(program, values, seeds)]
        if seeds and program.stats and program.stats.method == "trajectories":
            # Pubs that repeat a circuit without parameters still get independent estimates.
            found += [_estimate(program, values, seeds) for _ in range(0 if values else rows - 1)]
            rng().bit_generator.state = seeds.bit_generator.state
        parts.append(np.broadcast_to(np.concatenate(found, axis=1), (2, rows, program.outputs)))
    return np.concatenate(parts, axis=1), program


def _estimate(program: Program, values: dict[str, Floats], seeds: np.random.Generator | None) -> Floats:
    if seeds is None:
        exact = program.expect(values)
        both = np.array([exact, np.zeros_like(exact)])
    else:
        both = np.array(program.estimate(values, draw_seed(seeds)))
    return both.reshape(2, -1, program.outputs)


def _trajectories(options: Options, batch: Batch) -> int | None:
    """The user's count, or one that keeps every standard error within the precision."""
    precision: float | None = batch.first.accuracy
    if (chosen := options.get("trajectories")) or not precision:
        return chosen
    # No trajectory's value lies further than this from the weight of the identity.
    reach = max(sum(abs(weight) for weight, letters, _ in terms if letters) for terms in batch.terms)
    if reach > precision * (_MOST_TRAJECTORIES - 1) ** 0.5:
        return _MOST_TRAJECTORIES if options.get("method") == "trajectories" else None
    return max(_FEWEST_TRAJECTORIES, math.ceil((reach / precision) ** 2) + 1)
