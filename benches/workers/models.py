"""Two hybrid models.

`chain` is RX on the inputs, one Rot and a chain of CNOTs. `deep` is RX on the inputs and six strongly
entangling layers. Both output Z on every qubit.
"""

import numpy as np

LAYERS = 6


def weights(model: str, n: int, layers: int = LAYERS) -> np.ndarray:
    shape = (3,) if model == "chain" else (layers, n, 3)
    return np.random.default_rng(1).uniform(-1, 1, shape).astype(np.float32)


def gates(model: str, n: int, layers: int = LAYERS) -> str:
    if model == "chain":
        body = "param w[3]\nrot(w[0], w[1], w[2]) 0\nfor i in 0..n - 1 { cx i, i + 1 }"
    else:
        body = f"""param w[{layers}, n, 3]
            for k in 0..{layers} {{
                for i in 0..n {{ rot(w[k, i, 0], w[k, i, 1], w[k, i, 2]) i }}
                for i in 0..n {{ cx i, (i + k % (n - 1) + 1) % n }}
            }}"""
    head = f"const n = {n}\nqubits n\ninput x[n]\nfor i in 0..n {{ rx(x[i]) i }}"
    return f"{head}\n{body}\n"
