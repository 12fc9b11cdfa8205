"""Trains a classifier with JAX and Optax to tell the points inside a circle from those outside it.

    python examples/optax_classifier.py [--layers 4] [--steps 300]

`pip install ".[jax]"` in a checkout adds what it needs. The whole training loop is one compiled function.
"""

import argparse

import jax
import jax.numpy as jnp
import optax

import qcc.jax

# Each layer takes the point again, scaled by trained factors.
CIRCUIT = """
const layers = 4
qubits 4
input x[2]
param scale[layers, 4]
param w[layers, 4, 2]

for k in 0..layers {
    for i in 0..4 {
        ry(scale[k, i] * x[i % 2] + w[k, i, 0]) i
        rz(w[k, i, 1]) i
    }
    for i in 0..4 { cx i, (i + 1) % 4 }
}
expect Z(0)
"""

Weights = dict[str, jax.Array]


def points(key: jax.Array, count: int) -> tuple[jax.Array, jax.Array]:
    """Points in a square, and whether each is in the circle that covers half of it."""
    x = jax.random.uniform(key, (count, 2), minval=-1, maxval=1)
    return x, (x**2).sum(-1) < 2 / jnp.pi


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--layers", type=int, default=4)
    parser.add_argument("--steps", type=int, default=300)
    args = parser.parse_args()

    circuit = qcc.jax.function(CIRCUIT, define={"layers": args.layers})
    optimizer = optax.adam(0.05)

    def logits(weights: Weights, x: jax.Array) -> jax.Array:
        return 8 * circuit(x=x, **weights)[..., 0]

    def loss(weights: Weights, key: jax.Array) -> jax.Array:
        x, inside = points(key, 64)
        return optax.sigmoid_binary_cross_entropy(logits(weights, x), inside).mean()

    def step(
        carried: tuple[Weights, optax.OptState], key: jax.Array
    ) -> tuple[tuple[Weights, optax.OptState], jax.Array]:
        weights, state = carried
        value, gradients = jax.value_and_grad(loss)(weights, key)
        updates, state = optimizer.update(gradients, state)
        return (optax.apply_updates(weights, updates), state), value

    start, training, held_out = jax.random.split(jax.random.key(0), 3)
    shapes = circuit.program.params
    weights = {"scale": jnp.ones(shapes["scale"]), "w": 0.3 * jax.random.normal(start, shapes["w"])}
    keys = jax.random.split(training, args.steps)
    (weights, _), losses = jax.lax.scan(step, (weights, optimizer.init(weights)), keys)

    x, inside = points(held_out, 2000)
    print(f"loss: {losses[0]:.3f} at first, {losses[-1]:.3f} at last")
    print(f"held-out accuracy: {((logits(weights, x) > 0) == inside).mean():.1%}")
    print(f"ran on {circuit.devices[0]}")


if __name__ == "__main__":
    main()
