"""How often will a digit classifier be wrong on noisier images, before any of them has a label?

Prints an interval for the error rate at each level of noise, beside the truth, and saves demo.png.
"""

import matplotlib.pyplot as plt
import numpy as np
from sklearn.datasets import load_digits
from sklearn.linear_model import LogisticRegression

import credal_fast as cf

NOISE_LEVELS = (0, 1, 2, 3, 4, 6, 8, 12)  # standard deviations, on pixels from 0 to 16
MAX_RISK = 0.25
LABELS = 60
VERDICTS = {"within_tolerance": "within", "exceeds_tolerance": "exceeds", "undetermined": "undetermined"}


def run_steps():
    rng = np.random.default_rng(0)
    images, digits = load_digits(return_X_y=True)
    train, source, target = np.split(rng.permutation(len(images)), [500, 1200])
    model = LogisticRegression(max_iter=2000).fit(images[train], digits[train])
    losses = model.predict(images[source]) != digits[source]
    source_confidence = model.predict_proba(images[source]).max(axis=1)
    print(
        f"A classifier trained on {len(train)} digits is wrong on {losses.mean():.1%} of {len(source)} others, the "
        f"source.\nThe target is {len(target)} more, with growing noise. Is its error rate at most {MAX_RISK:.0%}?\n"
    )

    noise = rng.normal(size=images[target].shape)
    for level in NOISE_LEVELS:
        shifted = np.clip(images[target] + level * noise, 0, 16)
        errors = model.predict(shifted) != digits[target]
        options = {
            "confidence": (source_confidence, model.predict_proba(shifted).max(axis=1)),
            "standardize": False,  # pixels share one unit
            "max_risk": MAX_RISK,
        }
        label_free = cf.certify(images[source], shifted, losses, **options)
        few_labels = np.where(np.arange(len(target)) < LABELS, errors, np.nan)  # the rows are in random order
        audited = cf.certify(images[source], shifted, losses, target_losses=few_labels, **options)
        yield level, errors.mean(), label_free, audited


def cell(result, risk):
    mark = " " if result.lower <= risk <= result.upper else "!"
    return f"[{result.lower:.2f}, {result.upper:.2f}]{mark} {VERDICTS[result.decision]:12}"


def plot(levels, risks, label_free, audited):
    figure, ax = plt.subplots(figsize=(8, 4.5), layout="constrained")
    lower, upper = zip(*((result.lower, result.upper) for result in label_free), strict=True)
    ax.fill_between(levels, lower, upper, alpha=0.25, label="no target labels (estimated)")
    lower, upper = zip(*((result.lower, result.upper) for result in audited), strict=True)
    ax.vlines(levels, lower, upper, color="tab:green", linewidth=3, label=f"{LABELS} target labels (95%)")
    ax.plot(levels, risks, "o-", color="black", label="true error rate")
    ax.axhline(MAX_RISK, color="tab:red", linestyle="--", label="tolerance")
    ax.set(xlabel="noise added to each pixel (of 16)", ylabel="error rate on the target", ylim=(0, 1))
    ax.set_title("A digit classifier under growing noise")
    ax.legend(loc="upper left")
    figure.savefig("demo.png", dpi=120)


def main():
    steps = []
    for level, risk, label_free, audited in run_steps():
        if not steps:
            print(f"{'':25}{'no target labels':38}with {LABELS} target labels")
            print(f"noise    MMD  true risk  {'interval      decision      warnings':38}interval      decision")
        cells = f"{cell(label_free, risk)}  {len(label_free.warnings):<8}  {cell(audited, risk)}"
        print(f"{level:5} {label_free.mmd:6.3f} {risk:10.3f}  {cells.rstrip()}")
        steps.append((level, risk, label_free, audited))

    held = sum(result.lower <= risk <= result.upper for _, risk, result, _ in steps)
    print(
        f"\nWithout labels the interval held in {held} of {len(steps)} steps (! marks a miss). It is an estimate: it "
        "widens as the\ntarget moves, but can only guess at images unlike any in the source. Where it is undetermined "
        "or warns,\na few labels give an interval that assumes nothing about the shift."
    )
    level, _, result, _ = steps[-1]
    print(f"\nThe full result at noise {level}:\n{result}")
    plot(*zip(*steps, strict=True))
    print("\nSaved demo.png")


if __name__ == "__main__":
    main()
