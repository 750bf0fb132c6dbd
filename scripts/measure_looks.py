"""How hard are the studio's looks? Score models on LSPET's photographs, and on twins with one look changed at a time.

python scripts/measure_looks.py LSPET_FOLDER blazepose lightning.toml --first 1 --count 200
"""

import argparse
from collections import defaultdict
from dataclasses import replace
from pathlib import Path

import numpy as np
from scipy.stats import spearmanr

from pex_gym.body.model import open_body
from pex_gym.core.joints import LIMBS
from pex_gym.datasets.crops import place_crops
from pex_gym.datasets.formats import read_lsp
from pex_gym.datasets.people import People, by_name
from pex_gym.targets.loading import load_target
from pex_gym.targets.pose.target import Target
from pex_gym.tasks.human_pose.looks import HAIRSTYLES, OUTFITS, PLACES, Look, Person
from pex_gym.tasks.human_pose.photographs import PCK_SHARE, torso_sizes
from pex_gym.tasks.human_pose.studio import Studio
from pex_gym.tasks.human_pose.twins.comparison import twin_labels
from pex_gym.tasks.human_pose.twins.fitting import fit_people
from pex_gym.tasks.human_pose.twins.pictures import Canvas, Twin, make_twin

HIPS = [LIMBS.index("left_hip"), LIMBS.index("right_hip")]


def any_look(rng: np.random.Generator) -> Look:
    person = Person(int(rng.integers(OUTFITS)), int(rng.integers(HAIRSTYLES)), rng.random())
    light = rng.uniform((0, 0.35, 0.15), (2 * np.pi, 1.4, 0.8))
    blur = rng.uniform(0.01, 0.045) * (rng.random() < 0.2)
    return Look(person, int(rng.integers(PLACES)), *light, *rng.normal(0, (0.4, 0.35)), blur, rng.uniform(0, np.pi))


def variants(twin: Twin, look: Look) -> dict[str, Twin]:
    """Return the twin, and the same with some or all of a built-in `look`."""
    white = np.full_like(twin.canvas.photograph, 255)
    return {
        "twin": twin,
        "built-in clothes": replace(twin, look=replace(twin.look, person=look.person)),
        "built-in place": replace(twin, look=replace(twin.look, place=look.place), background=None),
        "built-in looks": replace(twin, look=look, background=None),
        "on white": replace(twin, look=Look(Person(0, 0, 0.3), 0, shadow=0.15), background=white),
    }


def misses(target: Target, canvas: Canvas, image: np.ndarray, crop: np.ndarray, person: People) -> np.ndarray:
    """Return the errors [12] in torso sizes, up to 1."""
    true = person.seen_through(crop[None])
    answer = target(canvas.crop(image, crop, target.spec.size)[None])
    away = by_name(answer["keypoints2d"], target.spec.joints, LIMBS) - by_name(true.keypoints2d, true.names, LIMBS)
    return np.where(answer["detected"], np.fmin(np.linalg.norm(away[0], axis=1) / torso_sizes(true), 1), 1)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("lspet", type=Path)
    parser.add_argument("targets", nargs="+")
    parser.add_argument("--first", type=int, default=1, help="the number of the first photograph")
    parser.add_argument("--count", type=int, default=200)
    arguments = parser.parse_args()
    people = read_lsp(arguments.lspet / "joints.mat", None)[arguments.first - 1 :]
    people = people[np.isfinite(by_name(people.keypoints2d, people.names, LIMBS)).all(axis=(1, 2))][: arguments.count]
    studio = Studio(open_body())
    readings = fit_people(people, studio.body).likeliest()
    labels = twin_labels(people, readings, studio.body)
    targets = {name: load_target(name, device="cpu") for name in arguments.targets}
    errors = {name: defaultdict(list) for name in targets}
    rng = np.random.default_rng(1)
    for row in range(len(people)):
        person = people[[row]]
        canvas = Canvas.around(person)
        twins = variants(make_twin(studio, canvas, readings[[row]]), any_look(rng))
        pictures = {kind: twin.picture(studio) for kind, twin in twins.items()}
        for name, target in targets.items():
            crop = place_crops(person, target.spec)[0]
            errors[name]["photograph"].append(misses(target, canvas, canvas.photograph, crop, person))
            for kind, image in pictures.items():
                errors[name][kind].append(misses(target, canvas, image, crop, labels[[row]]))
    for name, kinds in errors.items():
        print(name)
        for kind, rows in kinds.items():
            right = 100 * (np.array(rows) <= PCK_SHARE).mean(axis=0)
            agreement = spearmanr(np.mean(rows, axis=1), np.mean(kinds["photograph"], axis=1)).statistic
            print(f"  {kind}: PCK {right.mean():.1f}, of the hips {right[HIPS].mean():.1f}; Spearman {agreement:.2f}")


if __name__ == "__main__":
    main()
