"""Label unlabelled photographs with the frozen model, so that fine-tuning does not make it forget the real world."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from safetensors import SafetensorError
from safetensors.numpy import load_file, save

from pex_gym.cache import cache_dir, file_hash, json_hash, write_atomically
from pex_gym.datasets.crops import cut, place_crops
from pex_gym.datasets.people import People, by_name
from pex_gym.errors import PexError
from pex_gym.joints import JOINT_SETS, opposite
from pex_gym.parallel import thread_map
from pex_gym.render import camera
from pex_gym.render.pictures import list_pictures, on_white, read_picture
from pex_gym.targets.loading import load_target
from pex_gym.targets.target import Target
from pex_gym.tasks.pipeline import Arrays, joined, put_to_target

_FOUND = JOINT_SETS["coco-17"]
_AGREEMENT = 0.04  # of the crop's height; two answers further apart than this on average are not blended


def _find_people(files: list[Path], workers: int, on_picture: Callable[[], Any]) -> tuple[np.ndarray, np.ndarray]:
    """Return the numbers of the pictures in which BlazePose's pipeline finds someone, and their keypoints."""
    finder = load_target("blazepose-detector")

    def find(number: int) -> Arrays:
        picture = on_white(read_picture(files[number]))
        whole = camera.crop(
            np.array([picture.size]) / 2, np.array([1.2 * max(picture.size)]), np.zeros(1), finder.spec.size
        )
        answer = finder(cut(picture, whole[0], finder.spec.size)[None])
        on_picture()
        points = (by_name(answer["keypoints2d"], finder.spec.joints, _FOUND) - whole[0, :, 2]) / whole[0, 0, 0]
        return {"numbers": np.array([number]), "points": points} if answer["detected"][0] else {}

    found = joined(thread_map(find, range(len(files)), workers))
    return found.get("numbers", np.zeros(0, int)), found.get("points", np.zeros((0, len(_FOUND), 2)))


def _ask(teacher: Target, people: People, crops: np.ndarray, workers: int, mirrored: bool) -> Arrays:
    spec = teacher.spec

    def photograph(rows: np.ndarray) -> Arrays:
        images = np.stack([cut(on_white(read_picture(Path(people.files[row]))), crops[row], spec.size) for row in rows])
        return {"images": np.ascontiguousarray(images[:, :, ::-1]) if mirrored else images}

    answer = put_to_target(teacher, photograph, np.arange(len(people)), workers)
    for key, (scale, shift) in {"keypoints2d": ([-1, 1], [spec.size[0], 0]), "joints3d": ([-1, 1, 1], 0)}.items():
        if mirrored and key in answer:
            answer[key] = answer[key][:, opposite(spec.joints)] * scale + shift
    return answer


def _label(files: list[Path], teacher: Target, workers: int, on_picture: Callable[[], Any]) -> Arrays:
    numbers, points = _find_people(files, workers, on_picture)
    if not len(numbers):
        raise PexError(f"nobody was found in the photographs in {files[0].parent}. Give pictures of whole people.")
    people = People(np.array([str(files[number]) for number in numbers]), _FOUND, points)
    crops = place_crops(people, teacher.spec)
    answer = _ask(teacher, people, crops, workers, False)
    if "keypoints2d" in answer:  # the mean with its answer in a mirror is a better label than the answer alone
        second = _ask(teacher, people, crops, workers, True)
        gaps = np.linalg.norm(answer["keypoints2d"] - second["keypoints2d"], axis=2).mean(axis=1)
        agreed = (second["detected"] & (gaps < _AGREEMENT * teacher.spec.size[1]))[:, None, None]
        for key in answer.keys() & {"keypoints2d", "joints3d"}:
            answer[key] = np.where(agreed, (answer[key] + second[key]) / 2, answer[key])
    kept = answer.pop("detected")
    return {
        key: value[kept] for key, value in (answer | {"numbers": numbers, "points": points, "crops": crops}).items()
    }


def label_photographs(
    folder: Path, teacher: Target, workers: int, progress: Callable[[int], Any]
) -> tuple[People, str]:
    """Return the people in `folder` with the teacher's answers as labels, and a hash of the photographs."""
    files = list_pictures(folder)
    digest, identity = json_hash([file_hash(file) for file in files]), teacher.protocol()
    path = (
        cache_dir()
        / f"labels-{json_hash([digest, identity['sha256'], teacher.spec.size, teacher.spec.framing])[:24]}.safetensors"
    )
    try:
        found = load_file(path)
    except (OSError, SafetensorError):
        with progress(len(files)) as bar:
            found = _label(files, teacher, workers, bar.update)
        write_atomically(path, save({key: np.ascontiguousarray(value) for key, value in found.items()}))
    # A model with no 2D output is cropped by the finder's keypoints, which follow its own joints.
    own = teacher.spec.joints
    names = own if "keypoints2d" in found else (*own, *(name for name in _FOUND if name not in own))
    people = People(
        np.array([str(files[number]) for number in found["numbers"]]),
        names,
        found.get("keypoints2d", by_name(found["points"], _FOUND, names)),
        by_name(found["joints3d"], own, names) if "joints3d" in found else None,
        found.get("rotations"),
        found["betas"][:, :10] if "betas" in found else None,
    )
    restored = people.seen_through(np.linalg.inv(camera.whole(found["crops"]))[:, :2])
    return restored if "keypoints2d" in found else replace(restored, keypoints2d=people.keypoints2d), digest
