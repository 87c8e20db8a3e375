"""Small trainings for the tests. As a script under `torchrun`, it is one process of several."""

import sys

import torch
from torch import distributed, nn
from torch.utils.data import DataLoader, TensorDataset

from vwci.torch import VWCI, VWCILoss, run_passes


def rows(count, seed):
    """Noisy labels, which a network can only memorise."""
    generator = torch.Generator().manual_seed(seed)
    inputs = torch.randn(count, 20, generator=generator)
    return inputs, torch.multinomial((2 * inputs[:, :5]).softmax(1), 1, generator=generator)[:, 0]


def loader(count, seed, batch=32):
    return DataLoader(TensorDataset(*rows(count, seed)), batch)


def network(seed=0):
    torch.manual_seed(seed)
    return nn.Sequential(nn.Linear(20, 128), nn.BatchNorm1d(128), nn.ReLU(), nn.Linear(128, 5))


def train(criterion, optimiser, batches, epochs):
    for _ in range(epochs):
        for inputs, labels in batches:
            optimiser.zero_grad()
            criterion(inputs, labels).backward()
            optimiser.step()


def adam(model):
    return torch.optim.Adam(model.parameters(), 0.01)


def nll(model, temperature=1.0):
    inputs, labels = rows(5000, 2)
    return nn.functional.cross_entropy(model.eval()(inputs) / temperature, labels).item()


class Whole(nn.Module):
    """Its output counts on the number of rows, so every pass must run all of it."""

    def __init__(self):
        super().__init__()
        self.layers = network()

    def forward(self, inputs):
        return self.layers(inputs).view(len(inputs), 5)


def main():
    torch.set_num_threads(1)
    distributed.init_process_group("gloo")
    rank = distributed.get_rank()
    found = {}
    for name, model in [("shared", network()), ("whole", Whole())]:
        torch.manual_seed(rank)
        wrapped = nn.parallel.DistributedDataParallel(model)
        halves = [[(x[rank::2], y[rank::2]) for x, y in batches] for batches in (loader(512, 0), loader(200, 1))]
        criterion = VWCI(wrapped, halves[1])
        train(criterion, adam(model), halves[0], 30 if name == "shared" else 8)
        criterion.finish()
        found[name] = {"criterion": criterion.state_dict(), "model": model.state_dict(), "nll": nll(model)}
    noisy = nn.parallel.DistributedDataParallel(nn.Sequential(*network(), nn.Dropout()))
    for inputs, labels in loader(64, rank):
        VWCILoss()(run_passes(noisy, inputs), labels).backward()
    torch.save(found, f"{sys.argv[1]}-{rank}.pt")
    distributed.destroy_process_group()


if __name__ == "__main__":
    main()
