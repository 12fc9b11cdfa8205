"""What qcc raises and warns."""

import warnings


class Error(Exception):
    """The base of every error that qcc raises."""

    __module__ = "qcc"


class SourceError(Error):
    """The source text has errors. The message shows each with its line."""

    __module__ = "qcc"


class CircuitError(Error):
    """The circuit is malformed, or cannot give what was asked of it."""

    __module__ = "qcc"


class InputError(Error, ValueError):
    """A value or an option is missing or wrong."""

    __module__ = "qcc"


class OutOfMemoryError(Error, MemoryError):
    """The state does not fit. Nothing was allocated."""

    __module__ = "qcc"


class DeviceError(Error):
    """The device is missing, refused the work or failed during it."""

    __module__ = "qcc"


class FileError(Error, OSError):
    """A file could not be read or written."""

    __module__ = "qcc"


class InternalError(Error):
    """A fault in qcc itself, caught before it could give a wrong answer."""

    __module__ = "qcc"


class DeviceWarning(UserWarning):
    """The answer is right, but the device may not be the one you hoped for, or a noise model may not fit
    the circuit's gates."""

    __module__ = "qcc"


def warn(message: str) -> None:
    """Called by the native module. Every warning comes from this line, so that each shows only once."""
    warnings.warn(message, DeviceWarning, stacklevel=1)
