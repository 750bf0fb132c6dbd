"""Label photographs with the frozen model: its answers to several views, where they agree, beat its answer to one."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import numpy as np
from safetensors import SafetensorError
from safetensors.numpy import load_file, save

from pex_gym.core.joints import JOINT_SETS, opposite
from pex_gym.datasets.crops import cut, enough_joints, place_crops
from pex_gym.datasets.people import People, by_name, turned
from pex_gym.io.cache import cache_dir, file_hash, json_hash, write_atomically
from pex_gym.io.console import progress
from pex_gym.io.pictures import list_pictures, on_white, read_picture
from pex_gym.render import camera
from pex_gym.targets.loading import load_target
from pex_gym.targets.pipeline import Arrays, put_to_target
from pex_gym.targets.pose.target import Target
from pex_gym.targets.spec import TargetSpec, axes_matrix
from pex_gym.tasks.human_pose.training.augmentation import can_mirror, mirrored, turned_crops
from pex_gym.tasks.human_pose.twins.labelling import model_labelled

_FOUND = JOINT_SETS["coco-17"]
_AGREEMENT = 0.04  # of the crop's height; two answers further apart than this are not blended
_MAJORITY = 0.5  # of the votes for a joint
_SURENESS = 4  # the power of a view's mean confidence in its votes
_HALF_TURN = 6  # steps
_TURN_STEP = np.pi / _HALF_TURN


def _cached(name: str, make: Callable[[], Arrays]) -> Arrays:
    path = cache_dir() / f"{name}.safetensors"
    try:
        return load_file(path)
    except OSError, SafetensorError:
        arrays = {key: np.ascontiguousarray(value) for key, value in make().items()}
        write_atomically(path, save(arrays))
        return arrays


def find_people(folder: Path) -> tuple[People, str]:
    """Return the people that BlazePose's pipeline finds in `folder`, to crop by, and a hash of the photographs."""
    files = list_pictures(folder)
    digest = json_hash([file_hash(file) for file in files])

    def detect() -> Arrays:
        found = model_labelled(files, load_target("blazepose-detector"), len(files))
        return {"points": np.where(found.kept[:, None, None], by_name(found.keypoints2d, found.names, _FOUND), np.nan)}

    points = _cached(f"found-{digest[:24]}", detect)["points"]
    people = People(np.array(list(map(str, files))), _FOUND, points)
    return people.leaving_out(~enough_joints(points), "nobody is found there, or it cannot be read"), digest


def _views(spec: TargetSpec, turn: float) -> tuple[np.ndarray, np.ndarray]:
    """Return each view's angle, and whether it is in a mirror. Without 2D keypoints to compare, there is one."""
    if "keypoints2d" not in spec.outputs or "rotations" in spec.outputs:
        return np.zeros(1), np.zeros(1, bool)
    most = 0 if spec.framing == "hips" else round(turn / _TURN_STEP)
    steps = np.arange(max(-most, 1 - _HALF_TURN), most + 1)
    return np.r_[0, steps * _TURN_STEP], np.r_[False, steps % 2 == 0] & can_mirror(spec.joints)


def ask(
    teacher: Target, found: People, angles: np.ndarray, flipped: np.ndarray, workers: int
) -> tuple[People, np.ndarray]:
    """Return the teacher's answers to one view of each person, in the photographs' own frame, and its confidences."""
    spec = teacher.spec
    crops = turned_crops(found, spec, angles)

    def photograph(rows: np.ndarray) -> Arrays:
        pictures = {file: on_white(read_picture(Path(file))) for file in set(found.files[rows])}
        images = np.stack([cut(pictures[found.files[row]], crops[row], spec.size) for row in rows])
        bar.update(len(rows))
        return {"images": np.where(flipped[rows, None, None, None], images[:, :, ::-1], images)}

    def answers() -> Arrays:
        return put_to_target(teacher, photograph, np.arange(len(found)), workers)

    contents = {file: file_hash(Path(file)) for file in set(found.files)}
    views = [teacher.protocol(), [contents[file] for file in found.files], crops.tolist(), flipped.tolist()]
    with progress("Labelling", len(found), "view") as bar:
        answer = _cached(f"views-{json_hash(views)[:24]}", answers) if teacher.fingerprint else answers()
    shape = (len(found), len(spec.joints))
    confidences = answer.get("confidences", np.ones(shape)) * answer["detected"][:, None]
    points2d = answer.get("keypoints2d", np.full((*shape, 2), np.nan))
    people = People(found.files, spec.joints, points2d, answer.get("joints3d"), betas=answer.get("betas"))
    if "rotations" in answer:
        people = replace(people, rotations=turned(answer["rotations"], axes_matrix(spec.axes)))
    if flipped.any():
        people = mirrored(people, flipped, spec.size[0])
        confidences = np.where(flipped[:, None], confidences[:, opposite(spec.joints)], confidences)
    people = people.seen_through(np.linalg.inv(camera.whole(crops))[:, :2])
    return people.leaving_out(~answer["detected"], "the model finds nobody there"), confidences


def consensus(points: np.ndarray, confidences: np.ndarray, radius: float) -> np.ndarray:
    """Return the weights [V, J] that average one person's `points` [V, J, 2] over V views, or NaN for no agreement.

    A joint is where most of the votes are, within `radius`. The views that the model is surest of have the most votes.
    """
    votes = confidences * confidences.mean(axis=1, keepdims=True) ** _SURENESS * np.isfinite(points).all(axis=2)
    support = votes * (np.linalg.norm(points[:, None] - points, axis=3) < radius)  # for each view, from each view
    weights = support[support.sum(axis=1).argmax(axis=0), :, np.arange(points.shape[1])].T
    total = weights.sum(axis=0)
    return weights / np.where(total > _MAJORITY * votes.sum(axis=0), total, np.nan)


def label(teacher: Target, found: People, turn: float, workers: int) -> People:
    """Return the teacher's own labels for the people `found`, seen in a mirror too, and turned by up to `turn`.

    A joint on which the views disagree gets no label.
    """
    spec = teacher.spec
    angles, flipped = _views(spec, turn)
    count = len(found)
    repeated = found[np.repeat(np.arange(count), len(angles))]
    answers, confidences = ask(teacher, repeated, np.tile(angles, count), np.tile(flipped, count), workers)
    if len(angles) == 1:
        return answers

    def by_person(values: np.ndarray) -> np.ndarray:
        return values.reshape(count, len(angles), *values.shape[1:])

    radii = _AGREEMENT * spec.size[1] / camera.focal_lengths(place_crops(found, spec))
    weights = np.array(list(map(consensus, by_person(answers.keypoints2d), by_person(confidences), radii, strict=True)))

    def blended(points: np.ndarray) -> np.ndarray:
        return np.einsum("nvj,nvjd->njd", weights, np.nan_to_num(by_person(points)))

    joints3d = None if answers.joints3d is None else blended(answers.joints3d)
    people = People(found.files, spec.joints, blended(answers.keypoints2d), joints3d)
    return people.leaving_out(~enough_joints(people.keypoints2d), "the model's views of the person disagree")
