"""Serves `qml.snapshots`. Preprocessing turns the snapshots into measurements, and files their results."""

import copy
import functools
from collections.abc import Callable, Hashable, Sequence
from typing import Any

import numpy as np
import pennylane as qml
from pennylane.measurements import DensityMatrixMP, Shots, StateMP
from pennylane.tape import QuantumScript

from ._measurements import AS_OUTPUTS, Answer, as_rows
from ._midway import MidwayRewriter, is_native
from ._operations import is_mixed
from ._preprocess import Transformed, unchanged, wire_order
from ._stand_ins import StagedSnapshot

# A program that starts from a given state has an input for each amplitude.
_WIDEST_HANDOVER = 16


@qml.transform
def take_snapshots(tape: QuantumScript, debugger: Any, device_wires: Any, mixed: bool) -> Transformed:
    """For a tape that has been decomposed. With `mixed`, the state is a density matrix."""
    if not any(type(op) is qml.Snapshot for op in tape.operations):
        return unchanged(tape)
    with qml.QueuingManager.stop_recording():
        plan = _Plan(tape, device_wires, mixed)
    tapes = plan.tapes()

    def combine(results: Sequence[Any]) -> Any:
        found = debugger.snapshots
        rows = [
            [] if each.shots else as_rows([each], [own])[0] for each, own in zip(tapes, results, strict=True)
        ]
        for tag, answer in plan.answers:
            tag, result = len(found) if tag is None else tag, answer(rows)
            if tag not in found:
                found[tag] = result
            elif type(found[tag]) is list:
                found[tag].append(result)
            else:
                found[tag] = [found[tag], result]
        count = len(tape.measurements)
        if len(tapes[0].measurements) == count:
            return results[0]
        return rows[0][0] if count == 1 else tuple(rows[0][:count])

    return tapes, combine


class _Plan:
    """The native snapshots join the tape's own run if they can. Otherwise there is one more tape for those,
    and one for the staged ones. As on `default.qubit`, a snapshot has a batch axis only once an operation has
    had one, so those before that operation are on tapes of their own."""

    def __init__(self, tape: QuantumScript, device_wires: Any, mixed: bool) -> None:
        self.answers: list[tuple[Any, Answer]] = []
        """With the tag of each snapshot."""
        self._tape = tape
        self._device_wires = device_wires
        self._mixed = mixed
        self._main = MidwayRewriter(0, is_reported=False)
        self._main.measurements += tape.measurements
        self._others: dict[tuple[bool, bool], MidwayRewriter] = {}
        self._joins = not tape.shots and all(type(each) in AS_OUTPUTS for each in tape.measurements)
        self._has_batch = False
        self._operations: list[Any] = []
        self._copied: dict[MidwayRewriter, int] = {}
        is_batched = tape.batch_size is not None
        for op in tape.operations:
            if type(op) is qml.Snapshot:
                self.answers.append((op.tag, self._answer(op)))
            else:
                self._operations.append(op)
                self._has_batch = is_batched and (self._has_batch or op.batch_size is not None)
        self._caught_up(self._main)

    def tapes(self) -> list[QuantumScript]:
        main = QuantumScript(self._main.operations, self._main.measurements, self._tape.shots)
        return [main, *(QuantumScript(each.operations, each.measurements) for each in self._others.values())]

    def _answer(self, snapshot: Any) -> Answer:
        measurement, shots = (snapshot.hyperparameters[name] for name in ("measurement", "shots"))
        shots = self._tape.shots if shots == "workflow" else shots
        if measurement.obs is None and not measurement.wires:
            measurement = copy.copy(measurement)
            measurement._wires = self._all_wires
        if self._mixed and type(measurement) is StateMP:
            measurement = DensityMatrixMP(measurement.wires)
        if not shots and is_native(measurement):
            return self._rewriter(staged=False).answer(measurement)
        rewriter = self._rewriter(staged=True)
        answers = [
            rewriter.final(StagedSnapshot(measurement, len(rewriter.operations), Shots(count)))
            for count in (shots or [None])
        ]
        return answers[0] if len(answers) == 1 else lambda rows: tuple(each(rows) for each in answers)

    @functools.cached_property
    def _all_wires(self) -> Any:
        gated = set(self._tape.op_wires)
        return self._device_wires or qml.wires.Wires([w for w in wire_order(self._tape, None) if w in gated])

    def _rewriter(self, staged: bool) -> MidwayRewriter:
        if not staged and self._joins and self._has_batch == (self._tape.batch_size is not None):
            return self._caught_up(self._main)
        if (key := (staged, self._has_batch)) not in self._others:
            self._others[key] = MidwayRewriter(len(self._others) + 1, is_reported=False)
        return self._caught_up(self._others[key])

    def _caught_up(self, rewriter: MidwayRewriter) -> MidwayRewriter:
        rewriter.operations += self._operations[self._copied.get(rewriter, 0) :]
        self._copied[rewriter] = len(self._operations)
        return rewriter


def is_staged(tape: QuantumScript) -> bool:
    return bool(tape.measurements) and type(tape.measurements[0]) is StagedSnapshot


def run_stages(
    tape: QuantumScript, wires: Sequence[Hashable], execute: Callable[[QuantumScript], Any], resumes: bool
) -> Any:
    """If it `resumes`, each stage starts from the state of the one before, as long as there is one state."""
    operations, results = tape.operations, []
    # A preparation needs untouched wires.
    first = max((end for end, op in enumerate(operations, 1) if qml.StatePrep in type(op).__mro__), default=0)
    resumes &= 0 < len(wires) <= _WIDEST_HANDOVER and all(each.asked.mv is None for each in tape.measurements)
    start: list[Any] = []
    done = 0
    with qml.QueuingManager.stop_recording():
        whole = StateMP(wires=qml.wires.Wires(wires))
        for each in tape.measurements:
            stage = [*start, *operations[done : each.position]]
            if not resumes or each is tape.measurements[-1] or each.position < first or is_mixed(stage):
                results.append(execute(QuantumScript(stage, [each.asked], each.shots)))
                continue
            is_shared = not each.shots and type(each.asked) not in AS_OUTPUTS
            found = execute(QuantumScript(stage, [whole, each.asked] if is_shared else [whole]))
            start, done = [_preparation(found[0] if is_shared else found, wires)], each.position
            results.append(found[1] if is_shared else execute(QuantumScript(start, [each.asked], each.shots)))
    return results[0] if len(results) == 1 else tuple(results)


def _preparation(state: Any, wires: Sequence[Hashable]) -> Any:
    """The constructor would check the norm, which takes as long as a short stage."""
    op = qml.StatePrep(np.eye(1, 2 ** len(wires))[0], wires)
    op.data = (state,)
    return op
