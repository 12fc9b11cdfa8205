"""Reads the lists that Qiskit's gradient classes take."""

from collections.abc import Iterable, Sequence
from typing import Any

from qiskit import QuantumCircuit
from qiskit.circuit import Parameter
from qiskit.exceptions import QiskitError
from qiskit.quantum_info import Operator, SparseObservable, SparsePauliOp

from .._arguments import real_array
from .._errors import InputError
from .._observable import is_qiskit_observable
from ._batches import NO_OBSERVABLES, Observables, ObservablesPool, Request, precision_of
from ._observables import terms_of


def read_requests(
    circuits: Any, values: Any, parameters: Any, observables: Any = NO_OBSERVABLES
) -> dict[Request, Sequence[Any]]:
    """Each with the parameters that its gradient is by."""
    circuits = [circuits] if isinstance(circuits, QuantumCircuit) else _listed("circuits", circuits)
    count = len(circuits)
    if observables is NO_OBSERVABLES:
        observables = [observables] * count
    elif isinstance(observables, str | Operator) or is_qiskit_observable(observables):
        observables = [observables]
    entries = zip(
        circuits,
        _listed("parameter_values", values, count),
        [None] * count if parameters is None else _listed("parameters", parameters, count),
        _listed("observables", observables, count),
        strict=True,
    )
    found, pool = {}, ObservablesPool()
    # By their ids, because the lists mostly repeat a few objects.
    all_parameters: dict[int, Sequence[Any]] = {}
    known: dict[tuple[int, int], Observables] = {}
    for index, (circuit, row, wanted, observable) in enumerate(entries):
        if id(circuit) not in all_parameters:
            all_parameters[id(circuit)] = _parameters(circuit, index)
        own = all_parameters[id(circuit)]
        array = real_array(f"the values of circuit {index}", row)
        if array.shape != (len(own),):
            raise InputError(
                f"circuit {index} has {len(own)} parameters, but its values have the shape {array.shape}"
            )
        key = id(observable), circuit.num_qubits
        if observable is not NO_OBSERVABLES and key not in known:
            known[key] = pool.intern([terms_of(_sparse(observable, circuit.num_qubits, index))])
        asks = precision_of(row.detach().cpu() if hasattr(row, "detach") else row)
        request = Request(circuit, array[None], asks, known.get(key, NO_OBSERVABLES))
        found[request] = own if wanted is None else wanted
    return found


def trained_parameters(
    circuit: QuantumCircuit, lists: Iterable[Sequence[Any]]
) -> tuple[list[Any], dict[int, list[int]]]:
    """All that the lists name, in the circuit's order, and by each list's id its places among those."""
    distinct = {id(each): _listed("parameters[i]", each) for each in {id(it): it for it in lists}.values()}
    known = set(circuit.parameters)
    wanted = set()
    for parameter in (parameter for each in distinct.values() for parameter in each):
        if not isinstance(parameter, Parameter) or parameter not in known:
            raise InputError(f"{parameter!r} is not a parameter of the circuit `{circuit.name}`")
        wanted.add(parameter)
    trained = [parameter for parameter in circuit.parameters if parameter in wanted]
    places = {parameter: place for place, parameter in enumerate(trained)}
    return trained, {key: [places[parameter] for parameter in each] for key, each in distinct.items()}


def _listed(name: str, given: Any, count: int | None = None) -> list[Any]:
    try:
        found = list(given)
    except TypeError:
        raise InputError(f"`{name}` must be a list, not {type(given).__name__}") from None
    if count is not None and len(found) != count:
        raise InputError(f"`{name}` needs an entry for each of the {count} circuits, but has {len(found)}")
    return found


def _parameters(circuit: Any, index: int) -> Sequence[Any]:
    if not isinstance(circuit, QuantumCircuit):
        raise InputError(f"circuit {index} must be a QuantumCircuit, not {type(circuit).__name__}")
    if not circuit.num_parameters:
        raise InputError(f"circuit {index} has no parameters, so it has no gradient")
    return list(circuit.parameters)


def _sparse(observable: Any, qubits: int, index: int) -> SparseObservable:
    try:
        is_matrix = isinstance(observable, Operator)
        found = SparseObservable(SparsePauliOp.from_operator(observable) if is_matrix else observable)
    except (TypeError, ValueError, QiskitError) as error:
        raise InputError(f"cannot read observable {index}: {error}") from None
    if found.num_qubits != qubits:
        raise InputError(
            f"observable {index} has {found.num_qubits} qubits, but its circuit has {qubits}; "
            "after transpiling, call the observable's `apply_layout`"
        )
    return found
