"""Do twins stand for their photographs? Prints their fit and agreement on LSPET, and the lift of a scene made of it.

python benchmarks/twins.py LSPET blazepose movenet.tflite --people 1000 --seeds 3 --out runs/photographs

The scene is always made of the photographs above 5,000. Whatever is already in --out is used again.
"""

import argparse
import json
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
from photographs import on_photographs, whole_people

import pex_gym
from pex_gym.body.model import open_body
from pex_gym.compute.placement import make_task
from pex_gym.core.config import TaskConfig
from pex_gym.datasets.coco import PIXEL_CENTRE
from pex_gym.datasets.people import by_name
from pex_gym.datasets.reading import read_dataset
from pex_gym.tasks.human_pose.commands.lift import measure_lift
from pex_gym.tasks.human_pose.commands.real_neighbours import saved_poses
from pex_gym.tasks.human_pose.twins.fitting import fit_people, fittable


def write_coco(people, path):
    flags = np.where(np.isnan(people.keypoints2d[..., :1]), 0, 2)
    rows = np.dstack([np.nan_to_num(people.keypoints2d - PIXEL_CENTRE), flags]).reshape(len(people), -1).tolist()
    content = {
        "images": [{"id": n, "file_name": file} for n, file in enumerate(people.files)],
        "annotations": [{"id": n, "image_id": n, "category_id": 1, "keypoints": row} for n, row in enumerate(rows)],
        "categories": [{"id": 1, "name": "person", "keypoints": people.names}],
    }
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(content))
    return path


def time_fits(people):
    people = fittable(people, open_body())
    people = people[people.kept]
    fit_people(people[:1], open_body())  # compiles
    start = time.process_time()
    best = fit_people(people, open_body()).likeliest()
    print(
        f"{len(people):,} people, whole or partial, are fitted in {time.process_time() - start:.0f} s of CPU: median "
        f"{np.median(best.errors):.1f} mm, {best.possible.mean():.1%} possible",
        flush=True,
    )


def compare_twins(target, labels, count, folder):
    if not folder.exists():
        pex_gym.evaluate(labels, target=[target], limit=count, twins=count, out=folder)
    twins = json.loads((folder / "evaluate.json").read_text())["twins"]
    low, high = twins["correlation_interval"]
    print(
        f"  {twins['real']['people']:,} twins: correlation {twins['correlation']:.2f} ({low:.2f} to {high:.2f}); PCK "
        f"{twins['pck']:.1%} against {twins['real_pck']:.1%}; fitted to {twins['fit_error']:.1f} mm",
        flush=True,
    )


def worst_photographs(target, lspet, folder, names):
    """Return the poses of the tuning half's worst 5%, to set real failures beside the modes."""
    people, errors, _ = on_photographs(target, lspet, whole_people(lspet, "tuning"), folder / "tuning")
    return by_name(people.keypoints2d, people.names, names)[errors >= np.quantile(errors, 0.95)]


def blind_modes(target, world, count):
    """Return the modes [count, J, 2] that a model would get if its error in mm were the same in every pose."""
    task = make_task(TaskConfig.create(target=target, scene=world))
    rng = np.random.default_rng(0)
    left = task.describe(task.decode(task.hotspots(task.ordinary(rng, 2000), np.full(2000, 60.0), rng)))
    modes = []
    while len(modes) < count:
        modes.append(left[0, : 2 * len(task.scorer.names)].reshape(2, -1).T * (1, -1))
        left = left[task.distance(left[:1], left)[0] > task.merge_distance]
    return np.array(modes)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("lspet", type=lambda text: Path(text).absolute())
    parser.add_argument("targets", nargs="*")
    parser.add_argument("--half", choices=["report", "tuning"], default="report")
    parser.add_argument("--fits", type=int, default=1000)
    parser.add_argument("--people", type=int, default=1000)
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--survey", type=int, default=2000)
    parser.add_argument("--out", type=Path, required=True)
    options = parser.parse_args()
    lspet = read_dataset(options.lspet, None, open_body(), None)
    halves = {"report": lspet[:5000], "tuning": lspet[5000:]}
    world = write_coco(halves["tuning"], options.out / "world.json")
    whole = whole_people(options.lspet, options.half)
    if options.fits:
        time_fits(halves[options.half][: options.fits])
    for target in options.targets:
        print(target)
        folder = options.out / Path(target).stem
        if options.people:
            labels = write_coco(whole, options.out / f"{options.half}.json")
            compare_twins(target, labels, options.people, folder / f"twins-{options.half}-{options.people}")
        for seed in range(options.seeds):
            people, errors, _ = on_photographs(target, options.lspet, whole, folder / options.half)
            run = folder / f"world-{seed}"
            if not run.exists():
                pex_gym.examine(target, scene=world, seed=seed, baseline_samples=options.survey, region="none", out=run)
            summary = json.loads((run / "summary.json").read_text())
            upright = summary["protocol"]["framing"] == "hips"
            modes = saved_poses(run)
            lift = measure_lift(modes, people, errors, upright)
            causes = {mode["cause"] for mode in summary["modes"]} - {None}
            print(
                f"  seed {seed}: lift {lift.lift:.2f} ({lift.interval[0]:.2f} to {lift.interval[1]:.2f}), random "
                f"{lift.random_lift:.2f}; {len(summary['modes'])} modes under {len(causes)} causes, near "
                f"{lift.near} photographs",
                flush=True,
            )
        if options.seeds:
            worst = replace(modes, ordinary2d=worst_photographs(target, options.lspet, folder, modes.names))
            blind = replace(modes, points2d=blind_modes(target, world, len(modes.points2d)))
            print(
                f"  real failures {measure_lift(worst, people, errors, upright).random_lift:.2f}, "
                f"foreshortening alone {measure_lift(blind, people, errors, upright).lift:.2f}",
                flush=True,
            )


if __name__ == "__main__":
    main()
