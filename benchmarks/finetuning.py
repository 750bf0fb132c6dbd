"""Does training on failures help on photographs? Prints the PCK on LSPET of `pex finetune` and of its controls.

python benchmarks/finetuning.py LSPET simplepose.onnx --seeds 3 --out runs/finetuning

It trains on photographs above 5,000, without their labels, and reports on the rest. Other options go to `pex finetune`.
Whatever is already in --out is used again.
"""

import argparse
import itertools
import json
import shutil
import time
from pathlib import Path

import numpy as np
from scipy import stats

import pex_gym
from pex_gym.cli.main import main as pex
from pex_gym.runs.folder import Run


def trained(target, photos, seed, others, folder):
    """Return the result of one run, and the `--target` of each of its models."""
    if not (folder / "report.html").exists():
        start = time.process_time()
        command = ["finetune", "--target", target, "--photos", photos, "--seed", seed, "--out", folder, *others]
        if pex([*map(str, command), *["--resume"] * folder.exists()]):
            raise SystemExit(1)
        print(f"Seed {seed} took {(time.process_time() - start) / 60:.1f} minutes of CPU.", flush=True)
    result = json.loads((folder / "finetune.json").read_text())
    files = {result["best"]: result["files"]} | result["other_files"]
    return result, {name: str(folder / own[0]) for name, own in files.items()}


def on_photographs(target, lspet, subset, folder):
    """Return each person's counts of right and of labelled joints."""
    if not folder.exists():
        pex_gym.evaluate(lspet, target=[target], subset=subset, out=folder)
    arrays = Run(folder).read_arrays()
    return arrays["1_correct"], arrays["1_labelled"]


def change(gaps, labelled):
    """Describe the change in PCK that the `gaps` [seeds, people] in right joints make, with a 95% interval.

    Its variance is that over people plus that over trainings, with Satterthwaite's degrees of freedom. A bootstrap
    over so few trainings would be too narrow.
    """
    by_seed = 100 * gaps.sum(axis=1) / labelled.sum()
    mean = by_seed.mean()
    variance = np.square(100 * gaps.mean(axis=0) - mean * labelled).sum() / labelled.sum() ** 2
    freedom = len(labelled) - 1
    if len(gaps) > 1:
        of_trainings = by_seed.var(ddof=1) / len(gaps)
        freedom = (variance + of_trainings) ** 2 / (variance**2 / freedom + of_trainings**2 / (len(gaps) - 1))
        variance += of_trainings
    low, high = stats.t.interval(0.95, freedom, mean, np.sqrt(variance))
    return f"{mean:+.1f} ({low:+.1f} to {high:+.1f}); by seed {by_seed.round(2)}"


def main():
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("lspet", type=Path)
    parser.add_argument("target")
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--unlabelled", type=int, default=1200)
    parser.add_argument("--people", type=int, default=2000)
    parser.add_argument("--out", type=Path, required=True)
    options, others = parser.parse_known_args()
    out = options.out
    pictures = sorted((options.lspet / "images").iterdir())
    (photos := out / "photos").mkdir(parents=True, exist_ok=True)
    for picture in pictures[5000:][: options.unlabelled]:
        shutil.copy(picture, photos)
    reported = [picture.name for picture in pictures[:5000][: options.people]]
    (subset := out / "report.csv").write_text("\n".join(["file", *reported]))

    before, labelled = on_photographs(options.target, options.lspet, subset, out / "before")
    right = {"before": [before] * options.seeds}
    results = []
    for seed in range(options.seeds):
        result, targets = trained(options.target, photos, seed, others, out / f"seed-{seed}")
        results.append(result["results"])
        for name, target in targets.items():
            counts, _ = on_photographs(target, options.lspet, subset, out / f"{name}-{seed}")
            right.setdefault(name, []).append(counts)
    for name, counts in right.items():
        failing = np.mean([own[name]["baseline"]["failure_rate"] for own in results])
        pck = np.mean(counts, axis=0).sum() / labelled.sum()
        print(f"{name}: PCK {pck:.1%} on {len(labelled):,} people; fails {failing:.1%} in the simulator")
    for first, second in itertools.combinations(right, 2):
        print(f"{second} less {first}: {change(np.subtract(right[second], right[first]), labelled)}")


if __name__ == "__main__":
    main()
