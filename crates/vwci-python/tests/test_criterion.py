"""`vwci.torch.VWCI` and `repair`, against `vwci-loss`, `cross_entropy` and a temperature."""

import copy
import io
import os
import subprocess
import sys

import numpy as np
import pytest
import torch
from torch import nn
from torch.nn.functional import cross_entropy, one_hot

import loops
from loops import adam, loader, network, nll, rows, train
from vwci._native import reference_guide
from vwci.torch import VWCI, _guide, _head, repair
from vwci.torch._rows import as_rows


def plain(logits, labels):
    return as_rows(logits, labels, classes_last=False, ignore_index=-100)


def best_nll(model):
    return min(nll(model, temperature) for temperature in np.geomspace(0.5, 10, 40))


def baseline(epochs=30):
    model = network()
    train(lambda inputs, labels: cross_entropy(model(inputs), labels), adam(model), loader(512, 0), epochs)
    return model


def assert_same(first, second):
    if isinstance(first, dict):
        assert first.keys() == second.keys()
        for key in first:
            assert_same(first[key], second[key])
    else:
        assert torch.equal(torch.as_tensor(first), torch.as_tensor(second))


def test_the_loss_and_the_steering_match_rust():
    torch.manual_seed(0)
    held_out, truth = torch.randn(20, 4, dtype=torch.float64), torch.randint(4, (20,))
    steps = []
    for step in range(70):
        labels = torch.randint(4, (8,))
        logits = torch.randn(5, 8, 4, dtype=torch.float64) + 2 * one_hot(labels, 4)
        logits[0, 0, 0] = torch.nan if step == 30 else logits[0, 0, 0]
        steps.append((logits, labels, torch.randn(8, 4, dtype=torch.float64)))
    listed = [tuple(part.tolist() for part in step) for step in steps]
    guide = _guide.Guide(accuracy=torch.zeros(()))
    for (logits, labels, taught), (level, value, gradient) in zip(
        steps, reference_guide(listed, held_out.tolist(), truth.tolist()), strict=True
    ):
        if guide.is_due(20):
            guide.steer(plain(held_out[None], truth).tally())
        step = plain(logits.requires_grad_(), labels)
        guide.count(step.tally(), 8)
        each, total = _guide.losses(step, taught, guide.level)
        assert guide.level == pytest.approx(level, abs=1e-6)
        if not logits.isnan().any():
            assert (each.sum() / total).item() == pytest.approx(value, abs=1e-6)
            np.testing.assert_allclose(torch.autograd.grad(each.sum() / total, logits)[0], gradient, atol=1e-6)
    assert guide.level > 0.2


def test_the_gradient_is_that_of_a_constant_alpha(monkeypatch):
    torch.manual_seed(0)
    monkeypatch.setattr(_guide, "disagreement", lambda _: torch.tensor([0.01, 0.04, 0.09], dtype=torch.float64))
    logits, taught = torch.randn(2, 3, 4, dtype=torch.float64, requires_grad=True), torch.randn(3, 4)
    for labels in torch.tensor([1, -100, 3]), torch.rand(3, 4).softmax(1):
        assert torch.autograd.gradcheck(
            lambda logits, labels=labels: _guide.losses(plain(logits, labels), taught, 0.5, torch.rand(4) * 0 + 2)[0],
            logits,
        )


def test_it_beats_a_temperature_and_leaves_a_plain_model():
    model = network()
    criterion = VWCI(model, loader(200, 1))
    train(criterion, adam(model), loader(512, 0), 30)
    criterion.finish()
    assert criterion.level > 0.3 and nll(model) < 0.95 * best_nll(baseline())
    assert nll(model) < 1.02 * best_nll(model)
    assert not any(layer._forward_pre_hooks for layer in model.modules())
    assert model.state_dict().keys() == network().state_dict().keys()


class Upsampled(nn.Module):
    def __init__(self):
        super().__init__()
        self.head, self.aux = nn.Conv2d(3, 4, 2, stride=2), nn.Conv2d(3, 4, 1)

    def forward(self, images):
        return {"out": nn.functional.interpolate(self.head(images), scale_factor=2), "aux": self.aux(images)}


LAYOUTS = {
    "rows": (lambda: nn.Linear(3, 4), (6, 3), (6,), lambda z: z),
    "pixels": (Upsampled, (6, 3, 4, 4), (6, 4, 4), lambda z: z["out"]),
    "tokens": (lambda: nn.Linear(3, 4), (6, 4, 3), (6, 4), lambda z: z.transpose(1, 2)),
}


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("reduction", ["mean", "sum", "none"])
@pytest.mark.parametrize("soft", [False, True])
def test_without_noise_or_a_level_it_is_cross_entropy(layout, reduction, soft, monkeypatch):
    monkeypatch.setattr(_head, "DROPOUT", 0.0)
    torch.manual_seed(0)
    make, shape, label_shape, classes_second = LAYOUTS[layout]
    model, inputs, labels = make(), torch.randn(shape), torch.randint(4, label_shape)
    theirs = labels
    if soft:
        theirs = torch.rand(label_shape[0], 4, *label_shape[1:]).softmax(1)
        labels = theirs.transpose(1, 2) if layout == "tokens" else theirs
    else:
        labels[0] = -100
    settings = {"weight": torch.tensor([1, 2, 0.5, 3]), "reduction": reduction, "label_smoothing": 0.1}
    criterion = VWCI(model, [(inputs, labels)], **settings)
    want = cross_entropy(classes_second(model(inputs)), theirs, **settings)
    torch.testing.assert_close(criterion(inputs, labels), want)
    assert criterion._head.shares_trunk
    criterion._guide.gap = 0.9
    assert criterion(inputs, labels).isfinite().all()
    assert criterion.finish().nll > 0


def test_ignored_rows_and_masked_classes_are_as_if_absent():
    torch.manual_seed(0)
    logits, taught, labels = torch.randn(5, 6, 3), torch.randn(6, 3), torch.tensor([0, 1, 2, 1, -100, -100])
    want, _ = _guide.losses(plain(logits[:, :4], labels[:4]), taught[:4], 0.5)
    masked, taught = (nn.functional.pad(part, (0, 1), value=-torch.inf) for part in (logits, taught))
    each, total = _guide.losses(plain(masked, labels), taught, 0.5)
    torch.testing.assert_close(each, torch.cat([want, torch.zeros(2)]))
    assert total == 4


@pytest.mark.parametrize("flat", [False, True])
@pytest.mark.parametrize(
    "labels", [torch.tensor([0, 1, 1]), torch.tensor([[0.0], [1], [1]]), torch.tensor([0.2, 1, 0])]
)
def test_one_logit_is_two_classes(flat, labels, monkeypatch):
    monkeypatch.setattr(_head, "DROPOUT", 0.0)
    model, inputs = nn.Sequential(nn.Linear(2, 1), nn.Flatten(0) if flat else nn.Identity()), torch.randn(3, 2)
    want = nn.functional.binary_cross_entropy_with_logits(model(inputs).flatten(), labels.flatten().float())
    torch.testing.assert_close(VWCI(model, [(inputs, labels)])(inputs, labels), want)


class Odd(nn.Module):
    """Two inputs, dropout in place, a last layer that is also the embedding, and log-probabilities."""

    def __init__(self):
        super().__init__()
        self.embedding, self.norm, self.head = nn.Embedding(5, 8), nn.LayerNorm(8), nn.Linear(8, 5, bias=False)
        self.head.weight = self.embedding.weight

    def forward(self, token, hint):
        hint = nn.functional.dropout(hint, 0.2, self.training, inplace=True)
        return self.head(self.norm(self.embedding(token) + hint)).log_softmax(1)


def test_an_odd_model_ends_at_its_best_temperature():
    torch.manual_seed(0)
    token = torch.randint(5, (400,))
    batch = {"token": token, "hint": torch.randn(400, 8), "labels": token.where(torch.rand(400) < 0.6, 0)}
    model, hints = Odd(), batch["hint"].clone()
    criterion = VWCI(model, [batch])
    criterion(batch).backward()
    assert torch.equal(batch["hint"], hints)
    found = criterion.finish()
    assert found.temperature > 1.5
    assert cross_entropy(model(token, hints), batch["labels"]).item() == pytest.approx(found.nll, rel=1e-4)


@pytest.mark.parametrize("finished", [False, True])
def test_a_resumed_run_is_the_whole_one(finished):
    def start():
        model = network()
        return model, adam(model), VWCI(model, loader(200, 1))

    whole, optimiser, criterion = start()
    train(criterion, optimiser, loader(512, 0), 20)
    criterion.finish()

    parts = start()
    train(parts[2], parts[1], loader(512, 0), 15)
    assert parts[2].level > 0
    generator, file = torch.get_rng_state(), io.BytesIO()
    if finished:
        parts[2].finish()
    torch.save([part.state_dict() for part in parts], file)
    model, optimiser, criterion = parts = start()
    for part, state in zip(parts, torch.load(io.BytesIO(file.getvalue()), weights_only=True), strict=True):
        part.load_state_dict(state)
    torch.set_rng_state(generator)
    train(criterion, optimiser, loader(512, 0), 5)
    criterion.finish()
    assert_same(model.state_dict(), whole.state_dict())


def test_two_processes_end_alike():
    launch = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2", "--standalone"]
    environment = os.environ | {"GLOO_SOCKET_IFNAME": "lo"}
    subprocess.run([*launch, "--local-addr=127.0.0.1", loops.__file__, "end"], check=True, env=environment, timeout=240)
    first, second = (torch.load(f"end-{rank}.pt") for rank in range(2))
    assert_same(first, second)
    model = network()
    criterion = VWCI(model, loader(200, 1))
    train(criterion, adam(model), loader(512, 0), 30)
    criterion.finish()
    assert first["shared"]["nll"] == pytest.approx(nll(model), rel=0.04)


@pytest.mark.parametrize("cast", [False, True])
def test_half_precision_keeps_the_state_and_the_gradients(cast):
    model = network().to(torch.bfloat16 if cast else torch.float32)
    criterion, optimiser = VWCI(model, loader(32, 1)).to(torch.bfloat16), adam(model)
    for inputs, labels in [*loader(64, 0)] * 40:
        optimiser.zero_grad()
        with torch.autocast("cpu", torch.bfloat16):
            loss = criterion(inputs, labels)
        loss.backward()
        assert loss.dtype == torch.float32 and all(weights.grad is not None for weights in model.parameters())
        optimiser.step()
    state = criterion.to(torch.bfloat16).get_extra_state()
    assert criterion.level > 0
    assert {weights.dtype for name in ("teacher", "average") for weights in state[name].values()} == {torch.float32}


def test_an_overflow_spoils_nothing():
    model, (inputs, labels) = network(), rows(32, 0)
    criterion, optimiser = VWCI(model, loader(32, 1)), adam(model)
    train(criterion, optimiser, [(inputs, labels)], 24)
    before = criterion._guide.accuracy.clone()
    # The running statistics overflow too, and the average is about to take them in.
    assert not criterion(inputs * torch.inf, labels).isfinite()
    assert criterion._guide.accuracy == before
    train(criterion, optimiser, [(inputs, labels)], 60)
    assert criterion.level > 0 and criterion.finish().nll < 2 and nll(model) < 2


def test_a_compiled_model_is_compiled_once():
    graphs = []

    def backend(graph, _):
        graphs.append(graph)
        return graph.forward

    model = torch.compile(network(), backend=backend)
    criterion = VWCI(model, loader(32, 1))
    train(criterion, adam(model), loader(64, 0), 60)
    assert len(graphs) == 1 and criterion.level > 0


def test_validating_teaches_it_nothing():
    model, (inputs, labels) = network().eval(), rows(32, 0)
    criterion = VWCI(model, loader(32, 1))
    with torch.no_grad():
        torch.testing.assert_close(criterion(inputs, labels), cross_entropy(model(inputs), labels))
    assert criterion.steps == 0


def test_refusals():
    inputs, labels = rows(8, 0)
    for given, cause in [
        (torch.ones(8, 5), "multi-label"),
        (torch.ones(8, 5).long(), "multi-label"),
        (labels.float(), "must be integers"),
        (labels + 5, "classes 0 to 4"),
        (labels[:7], "7"),
    ]:
        with pytest.raises(ValueError, match=cause):
            VWCI(network(), loader(32, 1))(inputs, given)
    for held_out, cause in [([], "no rows"), (iter([]), "only once"), ([inputs], "neither")]:
        with pytest.raises(ValueError, match=cause):
            VWCI(network(), held_out)
    with pytest.raises(ValueError, match="single rows"):
        VWCI(network(), loader(32, 1).dataset)


@pytest.mark.parametrize("rate", [None, 1e4])
def test_repair_is_never_worse_than_a_temperature(rate):
    model, (inputs, labels) = baseline(), rows(300, 1)
    logits = copy.deepcopy(model).eval()(inputs)
    rival = min(cross_entropy(logits / temperature, labels).item() for temperature in np.geomspace(1, 10, 200))
    optimiser = rate and torch.optim.SGD(model.parameters(), rate)
    report = repair(model, loader(512, 0), loader(300, 1), optimizer=optimiser)
    assert report.temperature_nll == pytest.approx(rival, abs=1e-3) and report.nll <= report.temperature_nll
    assert cross_entropy(model(inputs), labels).item() == pytest.approx(report.nll, abs=1e-5)
    assert rate is None or report.kept == "temperature"


@pytest.mark.parametrize("ending", [nn.Softmax(1), nn.Sigmoid()])
def test_a_model_that_gives_probabilities_is_refused(ending):
    criterion = VWCI(nn.Sequential(network(), ending), loader(200, 1))
    with pytest.raises(ValueError, match="gives probabilities"):
        criterion(*next(iter(loader(64, 0))))


def test_the_temperature_is_folded_into_a_last_norm():
    layers = network()
    model = nn.Sequential(layers, nn.BatchNorm1d(layers[-1].out_features))
    criterion = VWCI(model, loader(200, 1))
    train(criterion, adam(model), loader(512, 0), 5)
    calibration = criterion.finish()
    inputs, labels = map(torch.cat, zip(*loader(200, 1), strict=True))
    assert calibration.temperature != pytest.approx(1, abs=0.05)
    assert nn.functional.cross_entropy(model(inputs), labels).item() == pytest.approx(calibration.nll, abs=1e-4)
