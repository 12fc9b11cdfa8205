"""Solves the equation of a damped oscillator with a physics-informed quantum network, and plots the solution.

    python examples/pinn.py [--damping 0.3] [--frequency 2] [--time 6] [--steps 150] [--plot oscillator.png]

The equation is u'' + 2 damping u' + frequency^2 u = 0, with u(0) = 1 and u'(0) = 0. The network sees no value
of the solution: the loss is the equation's residual, so its gradient is a third derivative of the circuit.
`pip install ".[examples]"` in a checkout adds what it needs.
"""

import argparse
from pathlib import Path

import torch
from matplotlib.figure import Figure
from torch import Tensor, nn

from qcc.torch import QuantumLayer

CIRCUIT = """
const n = 3
const layers = 3
qubits n
input t
param rate[layers, n]
param w[layers, n, 2]

# Each layer reads the time again, which gives the outputs more frequencies.
for k in 0..layers {
    for i in 0..n { ry(rate[k, i] * t + w[k, i, 0]) i; rz(w[k, i, 1]) i }
    for i in 0..n - 1 { cx i, i + 1 }
}
for i in 0..n { expect Z(i) }
"""


def derivative(values: Tensor, times: Tensor) -> Tensor:
    # Each value depends on its own time alone, so the gradient of the sum holds every derivative.
    return torch.autograd.grad(values.sum(), times, create_graph=True)[0]


def train(model: nn.Module, times: Tensor, damping: float, frequency: float, steps: int) -> list[float]:
    # The default tolerance would stop it early, because the loss itself gets that small.
    optimizer = torch.optim.LBFGS(
        model.parameters(), max_iter=steps, max_eval=steps, tolerance_change=0, line_search_fn="strong_wolfe"
    )
    losses = []

    def evaluate() -> Tensor:
        optimizer.zero_grad()
        u = model(times)
        velocity = derivative(u, times)
        residual = (derivative(velocity, times) + 2 * damping * velocity) / frequency**2 + u
        loss = residual.square().mean() + (u[0] - 1) ** 2 + (velocity[0] / frequency) ** 2
        loss.backward()
        losses.append(loss.item())
        return loss

    optimizer.step(evaluate)
    return losses


def solution(times: Tensor, damping: float, frequency: float) -> Tensor:
    """The exact solution, whether the damping is below the critical one or not."""
    generator = times.new_tensor([[0, 1], [-(frequency**2), -2 * damping]])
    return torch.linalg.matrix_exp(times[:, None, None] * generator)[:, 0, 0]


def plot(times: Tensor, found: Tensor, exact: Tensor, losses: list[float], path: Path) -> None:
    figure = Figure(figsize=(9, 3.5), layout="constrained")
    left, right = figure.subplots(1, 2)
    left.plot(times, exact, color="lightgrey", linewidth=5, label="exact")
    left.plot(times, found, linewidth=1.5, label="network")
    left.set(xlabel="time", ylabel="displacement u", title="A damped oscillator")
    left.legend()
    right.semilogy(losses, linewidth=1)
    right.set(xlabel="step", ylabel="loss", title="Residual and initial conditions")
    figure.savefig(path, dpi=150)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--damping", type=float, default=0.3)
    parser.add_argument("--frequency", type=float, default=2.0)
    parser.add_argument("--time", type=float, default=6.0)
    parser.add_argument("--points", type=int, default=32, help="the times at which the equation is imposed")
    parser.add_argument("--steps", type=int, default=150)
    parser.add_argument("--device", help="auto, cpu, gpu or gpu:N")
    parser.add_argument("--plot", type=Path, default=Path("oscillator.png"))
    args = parser.parse_args()

    torch.manual_seed(0)
    init = {"rate": lambda rate: nn.init.normal_(rate, std=args.frequency / 4)}
    quantum = QuantumLayer(CIRCUIT, init=init, device=args.device)
    # In doubles, because the line search compares losses that differ little.
    model = nn.Sequential(quantum, nn.Linear(quantum.program.outputs, 1), nn.Flatten(0)).double()

    points = torch.linspace(0, args.time, args.points, dtype=torch.float64, requires_grad=True)
    losses = train(model, points, args.damping, args.frequency, args.steps)

    times = torch.linspace(0, args.time, 300, dtype=torch.float64)
    found, exact = model(times).detach(), solution(times, args.damping, args.frequency)
    plot(times, found, exact, losses, args.plot)
    print(f"device: {quantum.devices[0]}")
    print(f"loss: {losses[0]:.1e} at the start, {min(losses):.1e} after {len(losses)} steps")
    print(f"largest error: {(found - exact).abs().max():.1e} over {len(times)} times")
    print(f"plot: {args.plot}")


if __name__ == "__main__":
    main()
