"""For the few places where PennyLane does not say why it asks, and the right answer depends on it."""

import inspect

ADD_NOISE = "pennylane.noise.add_noise"


def is_within(module: str, function: str | None = None) -> bool:
    """Whether this thread is running a function of the module or package: the one of this name, or any."""
    frame = inspect.currentframe()
    while frame:
        is_inside = f"{frame.f_globals.get('__name__')}.".startswith(f"{module}.")
        if is_inside and function in (None, frame.f_code.co_name):
            return True
        frame = frame.f_back
    return False
