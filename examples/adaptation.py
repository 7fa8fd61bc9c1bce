"""Test-time adaptation on Fashion-MNIST under growing noise, gated by a risk interval.

    python examples/adaptation.py FOLDER

FOLDER holds the four gzipped IDX files of Fashion-MNIST (Xiao, Rasul and Vollgraf, 2017, MIT licence). Debian's
dataset-fashion-mnist puts them in /usr/share/datasets/fashion-mnist. Needs torch. docs/adaptation.md reads the output.

The rows are split four ways, and no image is in two parts:

    training   trains the network, whose last layer is the prior's mean; fixes the bandwidth; guides adaptation by MMD
    source     trains the posterior, and carries the certificate
    batch      the unlabelled noisy images: they decide on adaptation, and the model is adapted on them
    fresh      other noisy images, whose labels audit and score the result
"""

import argparse
import copy
import gzip
import math
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from torch import nn
from torch.nn import functional

import credal_fast as cf
import credal_fast.torch as cft

CLASSES, FEATURES = 10, 16
RARE_CLASS, RARE_KEPT = 7, 0.2  # one sneaker in five is kept, which makes them 2% of every part
TRAINING_ROWS, SOURCE_ROWS, BATCH_ROWS = 20_000, 5000, 3000
AUDIT_ROWS = 300
PRIOR_STD = 0.05
MINIBATCH = 256
LEARNING_RATE = 1e-2  # of both adaptations


class Part(NamedTuple):
    images: torch.Tensor
    labels: torch.Tensor


class Posterior(NamedTuple):
    """Independent Gaussians on the last layer, as (features + 1, classes) with the bias in the last row."""

    mean: torch.Tensor
    std: torch.Tensor


class Result(NamedTuple):
    noise: float
    model: str
    certificate: cf.Certificate
    audit: cf.bounds.Interval
    risk: float
    rare_risk: float
    rare: cf.geometry.ClassDistortion


def read_idx(path, axes):
    content = gzip.decompress(path.read_bytes())
    if content[:4] != bytes([0, 0, 8, axes]):
        raise ValueError(f"{path} is not an IDX file of bytes with {axes} axes")
    return np.frombuffer(content, np.uint8, offset=4 + 4 * axes).reshape(np.frombuffer(content, ">u4", axes, 4))


def load(folder, prefix):
    images = read_idx(folder / f"{prefix}-images-idx3-ubyte.gz", 3)
    labels = read_idx(folder / f"{prefix}-labels-idx1-ubyte.gz", 1)
    return Part(torch.tensor(images).flatten(1), torch.tensor(labels).long())


def split(part, first, second):
    """Thin out the rare class, and draw two disjoint parts of at most these sizes."""
    rows = torch.randperm(len(part.labels))
    rows = rows[(part.labels[rows] != RARE_CLASS) | (torch.rand(len(rows)) < RARE_KEPT)]
    cut = min(first, len(rows) * 2 // 3)
    return [Part(part.images[chosen] / 255, part.labels[chosen]) for chosen in (rows[:cut], rows[cut : cut + second])]


def corrupt(part, noise):
    return Part((part.images + noise * torch.randn_like(part.images)).clamp(0, 1), part.labels)


def minibatch(rows):
    return torch.randint(len(rows), (MINIBATCH,))


def minimise(parameters, objective, steps, learning_rate):
    optimiser = torch.optim.Adam(parameters, learning_rate)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimiser, steps)
    for _ in range(steps):
        optimiser.zero_grad()
        objective().backward()
        optimiser.step()
        schedule.step()


def logits(features, head):
    return features @ head[:-1] + head[-1]


def train_network(training, steps):
    """The frozen encoder and its last layer."""
    hidden = [nn.Linear(training.images.shape[1], 128), nn.BatchNorm1d(128), nn.ReLU()]
    encoder = nn.Sequential(*hidden, nn.Linear(128, FEATURES), nn.BatchNorm1d(FEATURES))
    head = (0.1 * torch.randn(FEATURES + 1, CLASSES)).requires_grad_()

    def objective():
        rows = minibatch(training.labels)
        return functional.cross_entropy(logits(encoder(training.images[rows]), head), training.labels[rows])

    minimise([*encoder.parameters(), head], objective, steps, 2e-3)
    return encoder.eval().requires_grad_(False), head.detach()


def train_posterior(features, labels, prior_mean, steps):
    """Minimise the PAC-Bayes bound, with cross-entropy standing in for the 0/1 loss."""
    prior = torch.distributions.Normal(prior_mean, PRIOR_STD)
    mean = prior_mean.clone().requires_grad_()
    log_std = torch.full_like(mean, math.log(PRIOR_STD)).requires_grad_()

    def objective():
        posterior = torch.distributions.Normal(mean, log_std.exp())
        kl = torch.distributions.kl_divergence(posterior, prior).sum()
        loss = functional.cross_entropy(logits(features, posterior.rsample()), labels) / math.log(CLASSES)
        return loss + ((kl + math.log(2 * math.sqrt(len(labels)) / 0.05)) / (2 * len(labels))).sqrt()

    minimise([mean, log_std], objective, steps, 1e-3)
    return Posterior(mean.detach(), log_std.detach().exp())


def sampled_errors(features, labels, posterior, draws):
    """The 0/1 losses, as (draws, rows), of independent draws of the last layer."""
    return torch.stack([logits(features, torch.normal(*posterior)).max(1).indices != labels for _ in range(draws)])


def audit(features, labels, posterior):
    """An exact interval for the posterior's risk from a few labelled rows, each with a draw of its own."""
    rows = min(AUDIT_ROWS, len(labels))
    errors = sum(sampled_errors(features[[i]], labels[[i]], posterior, 1).item() for i in range(rows))
    return cf.bounds.clopper_pearson(errors, rows)


def differentiable_mmd2(x, y, sigma):
    """The unbiased MMD² of two minibatches under the Gaussian kernel."""
    return cft.mmd2(x, y, kernel=cf.Gaussian(sigma))


def adapt(encoder, images, objective, steps):
    """A copy of the encoder with the batch's normalisation statistics, and their scales and offsets tuned.

    Without an `objective` of the features, only the statistics change.
    """
    adapted = copy.deepcopy(encoder).train()
    norms = [layer for layer in adapted if isinstance(layer, nn.BatchNorm1d)]
    if objective is not None:
        parameters = [parameter.requires_grad_() for layer in norms for parameter in layer.parameters()]
        minimise(parameters, lambda: objective(adapted(images[minibatch(images)])), steps, LEARNING_RATE)
    for layer in norms:
        layer.momentum = 1.0  # so that one pass sets the statistics
    adapted.requires_grad_(False)(images)
    return adapted.eval()


def experiment(train_file, test_file, seed, options):
    """Yield a result for each noise level and each model."""
    torch.manual_seed(seed)
    training, source = split(train_file, TRAINING_ROWS, SOURCE_ROWS)
    clean_batch, clean_fresh = split(test_file, BATCH_ROWS, len(test_file.labels))
    frozen, prior_mean = train_network(training, 10 * options.steps)
    guide, source_features = frozen(training.images), frozen(source.images)
    kernel = cf.Gaussian().fit(guide)
    posterior = train_posterior(source_features, source.labels, prior_mean, 2 * options.steps)
    kl = cf.bounds.kl_gaussian(*posterior, prior_mean=prior_mean, prior_std=PRIOR_STD)

    # No adaptation sees a source row, so the prior over an adapted encoder is independent of them too.
    objectives = {
        "statistics": None,
        "entropy": lambda z: torch.distributions.Categorical(logits=logits(z, prior_mean)).entropy().mean(),
        "mmd": lambda z: differentiable_mmd2(z, guide[minibatch(guide)], kernel.sigma),
    }

    def assess(noise, model, encoder, batch, fresh):
        losses = sampled_errors(encoder(source.images), source.labels, posterior, options.draws)
        # The kernel stays on the frozen features, whichever encoder makes the predictions.
        certificate = cf.certify(
            source_features,
            frozen(batch.images),
            losses,
            kernel=kernel,
            kl=kl,
            max_risk=options.max_risk,
            adapted=encoder is not frozen,
        )
        features, is_rare = encoder(fresh.images), fresh.labels == RARE_CLASS
        errors = sampled_errors(features, fresh.labels, posterior, min(options.draws, 50)).float().mean(0)
        classes = cf.geometry.class_distortion(source_features, features, source.labels, fresh.labels, kernel=kernel)
        risks = errors.mean().item(), errors[is_rare].mean().item()
        return Result(noise, model, certificate, audit(features, fresh.labels, posterior), *risks, classes[RARE_CLASS])

    for noise in options.noise:
        batch, fresh = corrupt(clean_batch, noise), corrupt(clean_fresh, noise)
        before = assess(noise, "frozen", frozen, batch, fresh)
        yield before
        if before.certificate.decision == "undetermined":  # the paper's "adaptation is warranted"
            for name, objective in objectives.items():
                yield assess(noise, name, adapt(frozen, batch.images, objective, options.steps), batch, fresh)


def table_line(result):
    certificate, rare = result.certificate, result.rare
    geometry = rare.status
    if rare.status == "measured":
        geometry = "{:+.2f} [{:+.2f}, {:+.2f}]".format(rare.distortion, *rare.distortion_interval)
    return (
        f"{result.noise:5.2f}  {result.model:10}  {certificate.radius:6.3f}  {certificate.rkhs_norm:5.1f}  "
        f"[{certificate.lower:.2f}, {certificate.upper:.2f}]  {certificate.decision:17}  "
        f"[{result.audit.lower:.2f}, {result.audit.upper:.2f}]  {result.risk:5.3f}  {result.rare_risk:9.3f}  {geometry}"
    )


def print_summary(results):
    def spread(values):
        values = [value for value in values if value is not None]
        return f"{np.mean(values):5.2f} ({min(values):5.2f} to {max(values):5.2f})" if values else f"{'no data':>22}"

    print("\nMean (and range) over the seeds")
    print(f"noise  model       seeds   {'upper end':24}{'risk':24}{'rare risk':24}rare distortion")
    for key in dict.fromkeys(result[:2] for result in results):
        runs = [(r.certificate.upper, r.risk, r.rare_risk, r.rare.distortion) for r in results if r[:2] == key]
        print(f"{key[0]:5.2f}  {key[1]:10}  {len(runs):5}", *map(spread, zip(*runs, strict=True)), sep="  ")


def main(arguments=None):
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    parser.add_argument("--noise", type=float, nargs="+", default=[0, 0.2, 0.4, 0.6], help="pixel standard deviations")
    parser.add_argument("--max-risk", type=float, default=0.4, help="the highest acceptable error rate")
    parser.add_argument("--steps", type=int, default=100, help="of each adaptation; training takes ten times as many")
    parser.add_argument("--draws", type=int, default=1000, help="from the posterior, for each certificate")
    options = parser.parse_args(arguments)
    try:
        files = load(options.folder, "train"), load(options.folder, "t10k")
    except (OSError, EOFError, ValueError) as error:
        parser.error(str(error))

    print("The RKHS norm is fitted, so the label-free intervals are estimates with no confidence level.")
    results = []
    for seed in options.seeds:
        print(f"\nSeed {seed}")
        print(
            "noise  model       radius   norm  label-free    decision           audit          risk  rare risk  "
            "rare distortion"
        )
        for result in experiment(*files, seed, options):
            print(table_line(result), flush=True)
            results.append(result)
    print_summary(results)
    return results


if __name__ == "__main__":
    main()
