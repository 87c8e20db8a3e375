"""The PyTorch loss, against `vwci-loss`, stored float64 cases and finite differences."""

import copy
import json
import types

import numpy as np
import pytest
import torch

from conftest import ROOT
from vwci._native import reference_loss
from vwci.torch import ALPHA_RULES, PastPredictions, VWCILoss, run_passes

CASES = json.loads((ROOT / "crates/vwci-loss/tests/losses.json").read_text())


def batch(passes=5, rows=6, classes=7, noise=1.0):
    torch.manual_seed(0)
    logits = 2 * torch.randn(rows, classes) + noise * torch.randn(passes, rows, classes)
    return logits, torch.randint(classes, (rows,))


def value_and_gradient(loss, logits, *rest):
    logits = logits.clone().requires_grad_()
    value = loss(logits, *rest)
    return value.item(), torch.autograd.grad(value, logits)[0].numpy()


@pytest.mark.parametrize("rule", ALPHA_RULES)
@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
@pytest.mark.parametrize(("passes", "noise", "gain"), [(5, 1, 1), (2, 3, 1), (5, 0, 1), (3, 1e-3, 1), (4, 1, 6)])
@pytest.mark.parametrize("pulled", [False, True])
def test_it_matches_the_rust_loss(rule, dtype, passes, noise, gain, pulled):
    logits, labels = batch(passes, noise=noise)
    targets = torch.tensor([[0.5, 0.25, 0.125, 0.125, 0, 0, 0]] * 6) if pulled else None
    expected = reference_loss(logits.tolist(), labels.tolist(), rule, gain, targets.tolist() if pulled else None)
    loss = VWCILoss(rule, gain)
    value, gradient = value_and_gradient(loss, logits.to(dtype), labels, targets)
    assert value == pytest.approx(expected[0], abs=1e-6, rel=0)
    np.testing.assert_allclose(gradient, expected[1], atol=1e-6, rtol=0)
    loss.steer(logits[0].to(dtype), labels)
    assert loss.gain == pytest.approx(expected[2], abs=1e-6, rel=0)


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["id"])
def test_stored_cases(case):
    logits, labels = torch.tensor(case["logits"], dtype=torch.float64), torch.tensor(case["labels"])
    for rule in "raw", "normalized":
        np.testing.assert_allclose(VWCILoss(rule).alpha(logits), case["expect"][f"alpha_{rule}"], atol=1e-8)
        assert VWCILoss(rule)(logits, labels).item() == pytest.approx(case["expect"][f"vwci_{rule}"], abs=1e-8)
    _, gradient = value_and_gradient(VWCILoss("normalized"), logits, labels)
    np.testing.assert_allclose(gradient, case["expect"]["vwci_normalized_gradient"], atol=1e-8)


@pytest.mark.parametrize("rule", ALPHA_RULES)
def test_the_gradient_is_that_of_a_constant_alpha(rule, monkeypatch):
    logits, labels = batch(3, 2, 4)
    logits, loss = logits.double().requires_grad_(), VWCILoss(rule)
    _, free = value_and_gradient(loss, logits, labels)
    alpha = loss.alpha(logits)
    monkeypatch.setattr(loss, "_alpha", lambda _: alpha)
    assert torch.autograd.gradcheck(lambda logits: loss(logits, labels), logits)
    np.testing.assert_array_equal(free, value_and_gradient(loss, logits, labels)[1])


@pytest.mark.parametrize("half", [torch.bfloat16, torch.float16])
def test_autocast(half):
    model, labels = torch.nn.Sequential(torch.nn.Dropout(), torch.nn.Linear(4, 3)), torch.tensor([0, 1, 2])
    with torch.autocast("cpu", dtype=half):
        logits = run_passes(model, torch.randn(3, 4))
        value = VWCILoss("hellinger")(logits, labels)
    value.backward()
    assert (logits.dtype, value.dtype) == (half, torch.float32)
    assert value.item() == pytest.approx(reference_loss(logits.tolist(), [0, 1, 2], "hellinger", 1, None)[0], abs=1e-6)
    assert model[1].weight.grad.abs().sum() > 0


def test_a_step_reads_nothing_back_from_its_device():
    """Tensors on the meta device have no values, so reading one or mixing it with the CPU's fails."""
    logits, labels = (part.to("meta") for part in batch())
    targets = PastPredictions(10, 7).to("meta")(torch.arange(6), logits)
    for pull in None, targets:
        assert VWCILoss("steered")(logits, labels, pull).device.type == "meta"


def test_it_compiles_as_one_graph():
    compiled = torch.compile(VWCILoss(), fullgraph=True, backend="eager")
    assert compiled(*batch()).item() == pytest.approx(VWCILoss()(*batch()).item())


def test_the_gain_is_steered_and_saved():
    loss, restored = VWCILoss("steered"), VWCILoss("steered")
    loss.steer(torch.tensor([[50.0, 0], [50, 0]]), torch.tensor([0, 1]))
    loss.steer(torch.tensor([[torch.nan, 0]]), torch.tensor([0]))
    restored.load_state_dict(loss.state_dict())
    assert restored.gain == 1 + 3 * 0.5


def test_past_predictions_are_a_running_mean():
    past = PastPredictions(3, 2)
    past(torch.tensor([2]), torch.tensor([[[0.9, 0.1]], [[0.7, 0.3]]]).log())
    means = past(torch.tensor([0, 2]), torch.tensor([[[0.5, 0.5], [0.4, 0.6]]]).log())
    np.testing.assert_allclose(means, [[0.5, 0.5], [0.6, 0.4]], atol=1e-6)


def test_passes_differ_and_move_batch_norm_once():
    model, inputs = torch.nn.Sequential(torch.nn.BatchNorm1d(50), torch.nn.Dropout()), torch.randn(8, 50) + 3
    once = copy.deepcopy(model)
    once(inputs)
    logits = run_passes(model, inputs, passes=4)
    assert logits.shape == (4, 8, 50) and not torch.equal(logits[0], logits[1])
    np.testing.assert_allclose(model[0].running_mean, once[0].running_mean, rtol=1e-5)
    assert model[0].momentum == 0.1


def test_passes_that_cannot_differ_are_refused():
    inputs, noisy = torch.randn(8, 4), torch.nn.Sequential(torch.nn.Dropout(), torch.nn.Linear(4, 3, bias=False))
    for model in torch.nn.Linear(4, 3), lambda rows: rows[:, :3], copy.deepcopy(noisy).eval():
        with pytest.raises(ValueError, match="can't differ"):
            run_passes(model, inputs)
    torch.nn.init.zeros_(noisy[1].weight)
    assert not run_passes(noisy, inputs).any()


def test_dropout_in_place_leaves_the_shared_features_alone():
    trunk, head = torch.nn.Linear(6, 2000), torch.nn.Dropout(0.2, inplace=True)
    features = trunk(torch.randn(8, 6))
    logits = run_passes(head, features)
    assert (logits[-1] == 0).float().mean().item() == pytest.approx(0.2, abs=0.02) and features.all()
    VWCILoss()(logits, torch.arange(8)).backward()
    assert trunk.weight.grad.isfinite().all()


@pytest.mark.parametrize(
    "wrap", [lambda z: types.SimpleNamespace(loss=None, logits=z), lambda z: {"logits": z}, lambda z: (z.sum(), z)]
)
def test_logits_are_found_in_an_output(wrap):
    def model(inputs):
        return wrap(torch.nn.functional.dropout(inputs))

    assert run_passes(model, inputs=torch.randn(4, 3)).shape == (5, 4, 3)
    with pytest.raises(ValueError, match="logits"):
        run_passes(lambda: {"scores": torch.randn(4, 3)})


def test_refusals():
    logits, labels = batch()
    for arguments, cause in [
        ((logits[0], labels), "passes × rows × classes"),
        ((logits[:1], labels), "at least 2 passes"),
        ((logits.long(), labels), "must be floats"),
        ((logits, labels[:5]), "each of 6 rows"),
        ((logits, labels.float()), "one integer"),
        ((logits, torch.tensor([0, 0, -100, 0, 7, 0])), "row index 2 has -100"),
        ((logits, labels, logits[0, :1]), "targets has the shape"),
    ]:
        with pytest.raises(ValueError, match=cause):
            VWCILoss()(*arguments)
    for settings, cause in [({"alpha": "magic"}, "choose from"), ({"gain": -1}, "0 or more")]:
        with pytest.raises(ValueError, match=cause):
            VWCILoss(**settings)


def test_a_class_with_a_logit_of_minus_infinity_is_as_if_absent():
    torch.manual_seed(0)
    logits, labels = torch.randn(5, 8, 3, dtype=torch.float64), torch.arange(8) % 3
    masked = torch.nn.functional.pad(logits, (0, 1), value=-torch.inf)
    want, want_gradient = value_and_gradient(VWCILoss(), logits, labels)
    value, gradient = value_and_gradient(VWCILoss(), masked, labels)
    assert value == pytest.approx(want)
    np.testing.assert_allclose(gradient[..., :3], want_gradient, atol=1e-12)
