"""`Circuit`, the one way to build a circuit by calls. The framework adapters use it too."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from contextlib import AbstractContextManager
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from . import _native, _stored
from ._arguments import constant_array, finite_lifetime, text, whole_number, whole_numbers
from ._bits import Bits, Integer, integer
from ._drawing import DrawsItself, draw
from ._errors import CircuitError, Error, InputError
from ._expression import Angles, Element, Expression, elements_of, flattened, is_symbolic, scalar
from ._gates import ChannelMethods, GateMethods, Qubits
from ._observable import check_square, to_summands

Block = AbstractContextManager[None]
_LISTS = (list, tuple)


class Circuit(GateMethods, ChannelMethods, DrawsItself):
    """A circuit under construction, for `qcc.compile` and `QuantumLayer`, which take a copy of it.

    >>> circuit = Circuit(2)
    >>> x = circuit.input("x", 2)
    >>> circuit.rx(2 * x[0], 0)
    >>> circuit.cx(0, 1)
    >>> circuit.expect("Z0 Z1")

    There is a method for each built-in gate and noise channel, which takes its angles or strengths and then
    its qubits. The other methods do what the language's statements do. In a list of qubits or bits the first
    is the least significant.
    """

    __module__ = "qcc"

    def __init__(self, qubits: int) -> None:
        self._builder = _native.Builder(whole_number("qubits", qubits, 0))
        self._open_blocks = 0

    @property
    def qubits(self) -> int:
        return self._builder.add_qubits(0)

    def add_qubits(self, count: int) -> range:
        """Adds qubits after the others, and returns their numbers."""
        return range(self._builder.add_qubits(whole_number("count", count, 0)), self.qubits)

    def input(self, name: str, shape: int | Iterable[int] = ()) -> Expression:
        """Declares a value that each call passes. Without a shape it is a scalar."""
        axes = whole_numbers("an axis", shape)
        return Expression(self._builder.input(text("a name", name), axes), tuple(axes))

    def param(self, name: str, shape: int | Iterable[int] = ()) -> Expression:
        """Declares a trainable value, which a layer owns. Without a shape it is a scalar."""
        axes = whole_numbers("an axis", shape)
        return Expression(self._builder.param(text("a name", name), axes), tuple(axes))

    def value(self, name: str) -> Expression:
        """The input or param of this name. A copy of a circuit needs its own expressions."""
        shape, elements = self._builder.value(text("a name", name))
        return Expression(elements, tuple(shape))

    def gate(self, name: str, angles: Angles | Sequence[Any], qubits: Qubits) -> None:
        """Applies the built-in gate of this name, once."""
        if type(angles) in _LISTS and type(qubits) in _LISTS:
            try:
                return self._builder.gate(name, angles, qubits)
            except (TypeError, OverflowError, UnicodeError):
                pass  # It takes only floats and ints, but converting first would slow the adapters down.
        listed = list(map(scalar, angles)) if isinstance(angles, _LISTS) else flattened(angles)
        return self._builder.gate(text("a gate's name", name), listed, whole_numbers("a qubit", qubits))

    def unitary(self, matrix: Angles, qubits: Qubits, imaginary: Angles | None = None) -> None:
        """Applies a unitary on up to 10 qubits, or on up to 8 if its entries depend on inputs or params.

        Constants may be complex. Expressions are real, and `imaginary` gives their imaginary parts.
        """
        numbers = whole_numbers("a qubit", qubits)
        if imaginary is None and not is_symbolic(matrix):
            array = constant_array("a unitary", matrix)
            check_square(array, numbers)
            self._builder.unitary(array.astype(np.complex128, copy=False).ravel(), numbers)
            return
        parts = [elements_of(part) for part in (matrix, imaginary) if part is not None]
        for part in parts:
            check_square(part, numbers)
        real, *others = (part.ravel().tolist() for part in parts)
        self._builder.symbolic_unitary(real, others[0] if others else [], numbers)

    def channel(self, name: str, strengths: Angles | Sequence[Any], qubits: Qubits) -> None:
        """Applies the built-in noise channel of this name, once."""
        listed = list(map(scalar, strengths)) if isinstance(strengths, _LISTS) else flattened(strengths)
        if name == "thermal_relax":
            listed[:2] = map(finite_lifetime, listed[:2])
        self._builder.channel(text("a channel's name", name), listed, whole_numbers("a qubit", qubits))

    def kraus(self, operators: ArrayLike, *qubits: Qubits) -> None:
        """Applies the channel with these constant Kraus operators on up to 4 qubits, listed or one by one."""
        if type(operators) is not np.ndarray and is_symbolic(operators):
            raise InputError("Kraus operators are constant: only built-in channels take inputs and params")
        array = constant_array("the Kraus operators", operators)
        numbers = [number for each in qubits for number in whole_numbers("a qubit", each)]
        if array.ndim != 3 or not len(array):
            raise InputError(f"`kraus` takes a list of matrices, not an array of the shape {array.shape}")
        check_square(array[0], numbers)
        self._builder.kraus(array.astype(np.complex128, copy=False).reshape(len(array), -1), numbers)

    def evolve(self, angle: Angles | Element, generator: Any, qubits: Qubits | None = None) -> None:
        """Applies exp(-i angle/2 H) exactly, for a generator H in any form that `expect` takes."""
        qubits = self._existing(qubits)
        if qubits is not None and isinstance(generator, str) and not generator.strip("IXYZ"):
            self._builder.evolve(scalar(angle), generator, qubits)
        else:
            self._builder.evolve_sum(scalar(angle), to_summands(generator, qubits))

    def trotter(
        self, angle: Angles | Element, summands: Sequence[Any], steps: int = 1, order: int = 1
    ) -> None:
        """Applies the Trotter product that approaches exp(-i angle/2 H), where H is the sum of the summands.

        Each is an observable, or a pair of a weight and an observable. In each step they act in their order.
        `order` is 1, or even for Suzuki's symmetric products.
        """
        if not isinstance(summands, _LISTS):
            raise InputError(f"`trotter` takes a list of summands, not {type(summands).__name__}")
        pairs = [each if isinstance(each, _LISTS) else (1.0, each) for each in summands]
        counts = whole_number("steps", steps, 1), whole_number("order", order, 1)
        self._builder.trotter(scalar(angle), to_summands(pairs), *counts)

    def excitation(
        self, angle: Angles | Element, occupied: Qubits, empty: Qubits, between: Qubits = ()
    ) -> None:
        """Applies a fermionic excitation from the qubits `occupied` to as many that are `empty`.

        It rotates by half the angle, whose sign changes where an odd number of the qubits `between` are 1.
        """
        lists = [whole_numbers("a qubit", each) for each in (occupied, empty, between)]
        self._builder.excitation(scalar(angle), *lists)

    def prepare(self, amplitudes: Angles, qubits: Qubits, imaginary: Angles | None = None) -> None:
        """Sets qubits that nothing has touched to these amplitudes, padded with zeros and normalised.

        Constants may be complex. Expressions are real, and `imaginary` gives their imaginary parts.
        """
        self._builder.prepare(*_state(amplitudes, imaginary), whole_numbers("a qubit", qubits))

    def control(self, qubits: Qubits, values: int | Iterable[int] = 1) -> Block:
        """The gates of the `with` block act where the qubits have these values: one for all, or one each."""
        numbers, wanted = whole_numbers("a qubit", qubits), whole_numbers("a control value", values)
        wanted = wanted * len(numbers) if len(wanted) == 1 else wanted
        if len(wanted) != len(numbers) or max(wanted, default=0) > 1:
            raise InputError(f"`values` must be 0 or 1 for each of the qubits {numbers}, not {wanted}")
        return _Blocks(self, self._builder.begin_control, list(zip(numbers, map(bool, wanted), strict=True)))

    def inverse(self) -> Block:
        """Applies the inverse of the `with` block."""
        return _Blocks(self, self._builder.begin_inverse, [()])

    def power(self, exponent: Angles) -> Block:
        """Applies a power of the `with` block, on the principal branch."""
        return _Blocks(self, self._builder.begin_power, [(scalar(exponent),)])

    def register(self, name: str, width: int = 1) -> Bits:
        """Declares bits that samples show. They start at 0."""
        first = self._builder.register(text("a name", name), whole_number("width", width, 0))
        return Bits(range(first, first + width))

    def variable(self, width: int = 1) -> Bits:
        """Declares bits that samples do not show. They start at 0."""
        first = self._builder.variable(whole_number("width", width, 0))
        return Bits(range(first, first + width))

    def measure(self, qubits: Qubits, bits: Bits) -> None:
        """Measures each qubit into its bit."""
        numbers, places = whole_numbers("a qubit", qubits), _places(bits)
        if len(numbers) != len(places):
            raise CircuitError(
                f"`measure` needs one bit for each qubit, not {len(places)} for {len(numbers)}"
            )
        for qubit, bit in zip(numbers, places, strict=True):
            self._builder.measure(qubit, bit)

    def reset(self, qubits: Qubits) -> None:
        """Returns qubits to 0."""
        for qubit in whole_numbers("a qubit", qubits):
            self._builder.reset(qubit)

    def postselect(self, qubit: Qubits, value: int = 0) -> None:
        """Measures a qubit, or each of several, and keeps only the runs in which it reads `value`.

        Later outputs and the shots are conditional on that.
        """
        if not isinstance(value, int | np.integer | np.bool_) or value not in (0, 1):
            raise InputError(f"a qubit reads 0 or 1, so it cannot be postselected on {value!r}")
        for number in whole_numbers("a qubit", qubit):
            self._builder.postselect(number, bool(value))

    def assign(self, bits: Bits, value: Integer | int) -> None:
        """Stores the low bits of `value`, in two's complement."""
        self._builder.assign(_places(bits), integer(value)._native)

    def if_(self, condition: Integer | int) -> Block:
        """The `with` block runs if the condition is not 0. `otherwise` starts its other branch."""
        return _Blocks(self, self._builder.begin_if, [(integer(condition)._native,)])

    def otherwise(self) -> None:
        """The rest of the innermost block, which must be an `if_`, runs if its condition is 0."""
        self._builder.otherwise()

    def while_(self, condition: Integer | int) -> Block:
        """The `with` block repeats while the condition is not 0."""
        return _Blocks(self, self._builder.begin_while, [(integer(condition)._native,)])

    def expect(self, observable: Any, qubits: Qubits | None = None) -> None:
        """Adds one output: the expectation of an observable in the final state.

        It is text such as "0.5 Z0 Z1 - X2" or a Qiskit observable. With `qubits` it may also be a letter for
        each, such as "ZZ", or a Hermitian matrix, dense or sparse. A list of (weight, observable) pairs is
        their sum, and those weights may depend on inputs and params.
        """
        self._check_outside_blocks("`expect` describes the final state")
        self._builder.expect(to_summands(observable, self._existing(qubits)))

    def probs(self, qubits: Qubits | None = None) -> None:
        """Adds 2^n outputs: the final distribution of some qubits, or of all."""
        self._check_outside_blocks("`probs` describes the final state")
        self._builder.probs(range(self.qubits) if qubits is None else whole_numbers("a qubit", qubits))

    def overlap(self, amplitudes: Angles, qubits: Qubits, imaginary: Angles | None = None) -> None:
        """Adds one output: the probability of finding these qubits in the state that `prepare` would make."""
        self._builder.overlap(*_state(amplitudes, imaginary), whole_numbers("a qubit", qubits))

    def snapshot_expect(self, observable: Any, qubits: Qubits | None = None) -> None:
        """As `expect`, but of the state at this point."""
        self._builder.snapshot_expect(to_summands(observable, self._existing(qubits)))

    def snapshot_probs(self, qubits: Qubits | None = None) -> None:
        """As `probs`, but of the state at this point."""
        listed = range(self.qubits) if qubits is None else whole_numbers("a qubit", qubits)
        self._builder.snapshot_probs(listed)

    def draw(self, width: int = 100) -> str:
        """A picture in text, folded at `width` characters. A notebook shows it as SVG."""
        return draw(self._snapshot(), width)

    def __str__(self) -> str:
        """The circuit in the qcc language."""
        return repr(self) if self._open_blocks else self._snapshot().text()

    def __repr__(self) -> str:
        return f"<qcc.Circuit: {self.qubits} qubits>"

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_builder": _stored.verified(_stored.of_circuit(self._snapshot()))}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, _builder=_native.Builder.resume(_stored.load(state["_builder"])))

    def _named(self, name: str, qubits: Sequence[int], whole: bool = True) -> Block:
        """The `with` block is one operation to a noise model. Unless it is `whole`, its gates take their own
        errors where the model does not know the name."""
        return _Blocks(self, self._builder.begin_named, [(text("a label", name), qubits, whole)])

    def _snapshot(self) -> _native.Circuit:
        self._check_outside_blocks("the circuit is not complete")
        return self._builder.to_circuit()

    _drawn = _snapshot

    def _finish(self) -> _native.Circuit:
        """For an adapter that is done with the circuit: no copy is made, and this one is left empty."""
        return self._builder.finish()

    def _existing(self, qubits: Qubits | None) -> list[int] | None:
        """An observable forgets the qubits on which it is the identity, so they are checked here."""
        numbers = None if qubits is None else whole_numbers("a qubit", qubits)
        if numbers and max(numbers) >= self.qubits:
            raise CircuitError(f"qubit {max(numbers)} is out of range: the circuit has {self.qubits}")
        return numbers

    def _check_outside_blocks(self, reason: str) -> None:
        if self._open_blocks:
            raise CircuitError(f"{reason}: move this call out of the `with` block")


class _Blocks:
    """Nested blocks of a builder, which one `with` statement opens and closes."""

    def __init__(
        self, circuit: Circuit, begin: Callable[..., None], arguments: list[tuple[Any, ...]]
    ) -> None:
        self._circuit = circuit
        self._begin = begin
        self._arguments = arguments

    def __enter__(self) -> None:
        self._outside = self._circuit._open_blocks
        try:
            for arguments in self._arguments:
                self._begin(*arguments)
                self._circuit._open_blocks += 1
        except Error:
            self.__exit__(Error)
            raise

    def __exit__(self, raised: object, *_: object) -> None:
        """Closes all of them even if one fails, so that the circuit can go on."""
        circuit, failure = self._circuit, None
        while circuit._open_blocks > self._outside:
            circuit._open_blocks -= 1
            try:
                circuit._builder.end()
            except Error as error:
                failure = failure or error
        if failure and not raised:
            raise failure


def _state(amplitudes: Angles, imaginary: Angles | None) -> tuple[Any, Any]:
    """The real and the imaginary parts."""
    if imaginary is None and not is_symbolic(amplitudes):
        amplitudes = array = constant_array("the amplitudes", amplitudes)
        if array.dtype.kind == "c":
            amplitudes, imaginary = array.real, array.imag
    return _amplitudes(amplitudes), [] if imaginary is None else _amplitudes(imaginary)


def _amplitudes(part: Angles) -> _native.Elements | list[Element]:
    vector = part if isinstance(part, Expression) else Expression(elements_of(part))
    if vector.ndim != 1:
        raise InputError(f"amplitudes have one axis, not the shape {vector.shape}")
    return vector._source if isinstance(vector._source, _native.Elements) else flattened(vector)


def _places(bits: Any) -> tuple[int, ...]:
    if not isinstance(bits, Bits):
        raise InputError(f"expected the bits of a `register` or a `variable`, not {type(bits).__name__}")
    return bits.numbers
