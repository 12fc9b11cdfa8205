"""The transforms that keep a framework's derivatives from going wrong in silence."""

import itertools
from collections.abc import Sequence
from typing import Any

import pennylane as qml
from pennylane.exceptions import DeviceError
from pennylane.measurements import ProbabilityMP
from pennylane.tape import QuantumScript

from ._data import all_data
from ._frameworks import Framework
from ._operations import NAME
from ._preprocess import Transformed, unchanged

_SERIALS = itertools.count()


@qml.transform
def keep_from_cache(tape: QuantumScript, framework: Framework) -> Transformed:
    """PennyLane's cache knows a tape by its numbers, so it would give a traced tape the result of another,
    and with that the other's gradient."""
    if any(map(framework.is_traced, all_data(tape))):
        tape = tape.copy()
        tape.hash = hash(("traced", next(_SERIALS)))
    return unchanged(tape)


@qml.transform
def refuse_trained_bases(tape: QuantumScript, framework: Framework) -> Transformed:
    """PennyLane finds an eigenbasis with NumPy, so the derivatives of `probs` in it would be zero."""
    measurements, traced = list(tape.measurements), {}
    for at, measurement in enumerate(measurements):
        if type(measurement) is not ProbabilityMP or (basis := measurement.obs) is None:
            continue
        own = list(filter(framework.is_traced, basis.data))
        if own and len(basis.pauli_rep or ()) != 1:
            data = [framework.detach(each) if framework.is_traced(each) else each for each in basis.data]
            with qml.QueuingManager.stop_recording():
                measurements[at] = ProbabilityMP(qml.ops.functions.bind_new_parameters(basis, data))
            traced[at] = own
    if not traced:
        return unchanged(tape)
    refusal = DeviceError(f"{NAME} cannot differentiate `probs` by the observable that gives their basis")

    def refusing(results: Sequence[Any]) -> Any:
        found = list(results if len(measurements) == 1 else results[0])
        for at, own in traced.items():
            found[at] = framework.refusing(found[at], own, refusal)
        return found[0] if len(found) == 1 else tuple(found)

    return [tape.copy(measurements=measurements)], refusing
