"""`qml.add_noise` asks for a device's transforms without saying why, and the right answer depends on it."""

import inspect


def is_adding_noise() -> bool:
    frame = inspect.currentframe()
    while frame and frame.f_globals.get("__name__") != "pennylane.noise.add_noise":
        frame = frame.f_back
    return frame is not None
