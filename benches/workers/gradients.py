"""The cost of a gradient, in a process without PyTorch, whose memory would hide that of the states."""

import numpy as np
from timing import best_of

import qcc
from workers.models import gates, weights


def vjp(n: int, batch: int, layers: int, outputs: int, repeats: int) -> dict[str, float]:
    """The times of a forward run and of a vector-Jacobian product of the deep model."""
    pairs = [(i % n, (i + 1 + i // n % (n - 1)) % n) for i in range(outputs)]
    expects = "".join(f"expect Z({a}) * Z({b})\n" for a, b in pairs)
    program = qcc.compile(gates("deep", n, layers) + expects, device="cpu")
    rng = np.random.default_rng(2)
    values = {"x": rng.uniform(0, 1, (batch, n)), "w": weights("deep", n, layers)}
    cotangent = rng.normal(size=(batch, outputs))
    forward, _ = best_of(lambda: program.expect(values), repeats + 1)
    backward, _ = best_of(lambda: program.vjp(values, cotangent), repeats + 1)
    return {"forward": forward, "vjp": backward}
