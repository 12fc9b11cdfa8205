"""`QuantumLayer` as a module and under PyTorch's transforms."""

import copy
import math
import pickle

import pytest
import torch
from models import SMALL
from torch import nn
from torch.func import functional_call, grad, jacrev, vmap
from torch.fx.experimental.proxy_tensor import make_fx
from torch.testing import assert_close

import qcc
from qcc.torch import QuantumLayer

COSINE = "qubits 2; input x[2]; param t; rx(x[0] + t) 0; rx(x[1]) 1; expect Z(0); expect Z(1)"
ACCELERATORS = [name for name in ("cuda", "mps") if getattr(torch, name).is_available()]


@pytest.fixture
def layer():
    torch.manual_seed(0)
    return QuantumLayer(SMALL).double()


@pytest.fixture
def x():
    return torch.rand(4, 3, dtype=torch.float64, generator=torch.Generator().manual_seed(1))


def test_params_start_uniform_from_torchs_generator():
    def drawn():
        torch.manual_seed(3)
        return QuantumLayer("qubits 1; param w[1000]; rx(w[0]) 0; expect Z(0)").w

    assert isinstance(drawn(), nn.Parameter)
    assert torch.equal(drawn(), drawn())
    assert 0 <= drawn().min() < 0.1 < 6.2 < drawn().max() < 2 * math.pi


def test_init_takes_functions_and_tensors():
    layer = QuantumLayer(SMALL, init={"w": nn.init.ones_, "t": torch.tensor(0.5)})
    assert (layer.w.sum(), layer.t) == (6, 0.5)
    assert not QuantumLayer(SMALL, init=nn.init.zeros_).w.any()
    assert repr(layer) == "QuantumLayer(inputs=[x], params=[w[2, 3], t])"


@pytest.mark.parametrize("device", ["cpu", *ACCELERATORS])
@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16, torch.float32, torch.float64])
@pytest.mark.parametrize("batch", [(), (0,), (5,), (2, 3)])
def test_outputs_and_gradients_follow_their_tensors(device, dtype, batch):
    if (device, dtype) == ("mps", torch.float64):
        pytest.skip("MPS has no doubles")
    layer = QuantumLayer(COSINE, init={"t": 0.0})
    x = torch.rand(*batch, 2).to(device, dtype).requires_grad_()
    y = layer(x)
    y.sum().backward()
    assert_close(y, x.cos())
    assert_close(x.grad, -x.sin())
    assert_close(layer.t.grad, -x[..., 0].cpu().float().sin().sum())


def test_a_meta_tensor_gets_a_meta_result(layer):
    y = layer(torch.empty(7, 3, device="meta"))
    assert (y.shape, y.device.type, y.dtype) == ((7, 2), "meta", torch.float32)


def test_inputs_go_in_order_or_by_name():
    layer = QuantumLayer("qubits 1; input a; input b; rx(a - 2 * b) 0; expect Z(0)")
    a, b = torch.rand(3, 1), torch.rand(2)
    for y in (layer(a, b), layer(b=b, a=a), layer(a, b=b.tolist())):
        assert_close(y[..., 0], torch.cos(a - 2 * b))


def test_a_layer_needs_no_inputs():
    layer = QuantumLayer("qubits 1; param t; rx(t) 0; expect Z(0)")
    layer().backward()
    assert_close(layer.t.grad, -layer.t.sin())
    assert_close(QuantumLayer("qubits 1; x 0", expect="Z0")(), torch.tensor([-1.0]))


def test_doubles_run_in_f64_and_pass_gradcheck(layer, x):
    def function(x, w, t):
        return functional_call(layer, {"w": w, "t": t}, x)

    assert torch.autograd.gradcheck(function, (x.requires_grad_(), layer.w, layer.t), check_batched_grad=True)
    assert layer.program.precision == "f64"


def test_frozen_and_unused_params(x):
    layer = QuantumLayer(SMALL + "param unused[2]")
    layer.w.requires_grad_(False)
    layer(x).sum().backward()
    assert layer.w.grad is None
    assert_close(layer.unused.grad, torch.zeros(2))


@pytest.mark.parametrize("mode", [torch.no_grad, torch.inference_mode, lambda: torch.autocast("cpu")])
def test_modes_keep_the_answer(layer, x, mode):
    with mode():
        y = layer(x)
    assert_close(y, layer(x))


def test_a_change_in_place_before_backward_is_caught(layer, x):
    for function in (layer, vmap(layer)):
        for changed in (x, layer.w):
            y = function(x)
            with torch.no_grad():
                changed += 1
            with pytest.raises(RuntimeError, match="inplace"):
                y.sum().backward()


def test_a_change_that_torch_cannot_see_leaves_the_gradient_right(layer, x):
    expected = torch.autograd.grad(layer(x).sum(), layer.w)
    y = layer(x)
    x.numpy()[...] += 1
    layer.w.data += 1
    assert_close(torch.autograd.grad(y.sum(), layer.w), expected)


def test_a_copy_of_a_layer_with_a_parametrization(layer, x):
    nn.utils.parametrize.register_parametrization(layer, "w", nn.Tanh())
    other = copy.deepcopy(layer)
    assert_close(other(x), layer(x))
    other(x).sum().backward()
    assert other.parametrizations.w.original.grad.any()
    assert layer.parametrizations.w.original.grad is None


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda layer: pickle.loads(pickle.dumps(layer))])
def test_a_copy_has_its_own_weights(layer, x, duplicate):
    other = duplicate(layer)
    assert_close(other(x), layer(x))
    other.reset_parameters()
    assert not torch.allclose(other(x), layer(x))
    assert list(layer.state_dict()) == ["w", "t"]
    other.load_state_dict(layer.state_dict())
    assert_close(other(x), layer(x))


def test_vmap_over_inputs_and_over_weights(layer, x):
    assert_close(vmap(layer)(x), layer(x))
    assert_close(vmap(layer, in_dims=1)(x.T), layer(x))
    assert_close(vmap(vmap(layer))(x.reshape(2, 2, 3)), layer(x.reshape(2, 2, 3)))
    ensemble = torch.rand(5, 2, 3, dtype=torch.float64)

    def member(w):
        return functional_call(layer, {"w": w}, x)

    assert_close(vmap(member)(ensemble), torch.stack([member(w) for w in ensemble]))


def test_per_sample_gradients_and_jacobians(layer, x):
    def loss(weights, sample):
        return functional_call(layer, weights, sample).square().sum()

    weights = dict(layer.named_parameters())
    found = vmap(grad(loss), in_dims=(None, 0))(weights, x)
    for row, sample in enumerate(x):
        expected = torch.autograd.grad(loss(weights, sample), [layer.w, layer.t])
        assert_close((found["w"][row], found["t"][row]), expected)
    jacobian = torch.autograd.functional.jacobian(layer, x)
    assert_close(jacrev(layer)(x), jacobian)
    assert_close(torch.autograd.functional.jacobian(layer, x, vectorize=True), jacobian)
    assert_close(grad(lambda x: vmap(layer)(x).sum())(x), jacobian.sum((0, 1)))


def test_compile_makes_one_graph_for_full_and_short_batches(layer, x):
    model = nn.Sequential(nn.Linear(3, 3).double(), layer)
    compiled = torch.compile(model, backend="aot_eager", fullgraph=True)
    for rows in (x, x[:3]):
        found, expected = compiled(rows), model(rows)
        assert_close(found, expected)
        assert_close(*(torch.autograd.grad(y.square().sum(), model.parameters()) for y in (found, expected)))


def compiled(function):
    torch.compiler.reset()
    return torch.compile(function, backend="aot_eager", fullgraph=True)


@pytest.mark.parametrize(
    "trace",
    [
        lambda layer, x: make_fx(layer)(x),
        lambda layer, x: make_fx(layer, pre_dispatch=True)(x),
        lambda layer, x: torch.export.export(layer, (x,), strict=False).module(),
        lambda layer, x: torch.export.export(layer, (x,), strict=True).module(),
        lambda layer, x: torch.func.functionalize(layer),
        lambda layer, x: compiled(vmap(lambda row: layer(row))),
    ],
    ids=["make_fx", "pre_dispatch", "export", "strict export", "functionalize", "compiled vmap"],
)
def test_a_trace_follows_new_inputs_and_has_gradients(layer, x, trace):
    traced, other = trace(layer, x), (2 - x).requires_grad_()
    weights = dict(traced.named_parameters()).get("w", layer.w) if isinstance(traced, nn.Module) else layer.w
    found, expected = traced(other), layer(other)
    assert_close(found, expected)
    assert_close(
        torch.autograd.grad(found.square().sum(), [other, weights]),
        torch.autograd.grad(expected.square().sum(), [other, layer.w]),
    )


def test_make_fx_records_a_backward_pass(layer, x):
    def gradient(x):
        return torch.autograd.grad(layer(x).square().sum(), x)

    other = (2 - x).requires_grad_()
    assert_close(make_fx(gradient)(x.requires_grad_())(other), gradient(other))


def test_an_exported_layer_has_jacobians_in_both_modes(layer, x):
    exported = torch.export.export(layer, (x,)).module()
    assert_close(jacrev(exported)(x), jacrev(layer)(x))
    assert_close(torch.func.jacfwd(exported)(x), jacrev(layer)(x))


def test_compiled_gradients_are_right_and_have_derivatives(layer, x):
    per_sample = vmap(grad(lambda sample: layer(sample).square().sum()))
    found = compiled(per_sample)(x)
    assert_close(found, per_sample(x))
    assert_close(*(torch.autograd.grad(each.sum(), layer.w) for each in (found, per_sample(x))))


def test_the_operators_pass_opcheck(layer, x):
    values, key = [x, layer.w.detach(), layer.t.detach()], layer._engine.key
    torch.library.opcheck(torch.ops.qcc.expect.default, (key, [x, layer.w, layer.t], 0))
    torch.library.opcheck(torch.ops.qcc.vjp.default, (key, values, x[:, :2], "101", 0))


def test_a_layer_reports_its_device_and_profile(layer, x):
    assert layer.profile(x).data["advice"]
    assert layer.devices[0].reason


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: QuantumLayer(SMALL)(), r"takes the inputs \['x'\]"),
        (lambda: QuantumLayer(SMALL)(y=torch.ones(3)), r"takes the inputs \['x'\]"),
        (lambda: QuantumLayer(SMALL)(torch.ones(2, 4)), r"`x` has the shape \(2, 4\)"),
        (lambda: QuantumLayer(SMALL)(torch.ones(3) * 1j), "`x` must be real"),
        (lambda: QuantumLayer(SMALL)(torch.ones(3) / 0), r"`x\[0\]` is inf"),
        (lambda: QuantumLayer(SMALL, params=["v"]), "`params` names `v`"),
        (lambda: QuantumLayer(SMALL, init={"v": 1}), "`init` names `v`"),
        (lambda: QuantumLayer(SMALL, init={"w": torch.ones(3)}), r"expected \(2, 3\)"),
        (lambda: QuantumLayer(SMALL, init=torch.ones(2, 3)), "`init` is a function or a dict"),
        (lambda: QuantumLayer(SMALL + "param training"), "named `training`"),
        (lambda: QuantumLayer(SMALL, device=torch.device("cuda", 0)), "cuda.*gpu"),
        (lambda: QuantumLayer("qubits 1; h 0"), "no outputs"),
    ],
)
def test_a_mistake_is_named(call, message):
    with pytest.raises(qcc.Error, match=message):
        call()


@pytest.mark.parametrize("overflow", [math.inf, math.nan])
def test_a_cotangent_that_overflowed_gives_nan_to_its_own_sample(overflow):
    layer, x = QuantumLayer(COSINE), torch.rand(3, 2, requires_grad=True)
    cotangent = torch.ones(3, 2)
    [expected] = torch.autograd.grad(layer(x), x, cotangent)
    cotangent[1, 0], expected[1] = overflow, math.nan
    by_x, by_t = torch.autograd.grad(layer(x), [x, layer.t], cotangent)
    assert by_t.isnan()
    assert_close(by_x, expected, equal_nan=True)
    assert_close(torch.func.vjp(layer, x)[1](cotangent)[0], expected, equal_nan=True)


def test_a_grad_scaler_skips_the_step_that_overflows():
    torch.manual_seed(0)
    model = nn.Sequential(layer := QuantumLayer(COSINE), nn.Linear(2, 2))
    optimizer, before = torch.optim.SGD(model.parameters(), lr=0.1), layer.t.item()
    scaler = torch.amp.GradScaler("cpu", init_scale=2.0**24)
    with torch.autocast("cpu", dtype=torch.float16):
        loss = model(torch.rand(3, 2)).float().sum()
    scaler.scale(loss).backward()
    scaler.step(optimizer)
    scaler.update()
    assert (scaler.get_scale(), layer.t.item()) == (2.0**23, before)
