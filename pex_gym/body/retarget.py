"""Carry a humanoid clip over to SMPL's skeleton, whatever its own joints, units and zero pose.

Limbs follow the directions of the clip's bones, with elbows and knees as pure hinges. The pelvis, chest and head follow
the clip's orientations, and the turns between them are shared out over SMPL's spine and neck.
"""

import re

import numpy as np
from scipy.spatial.transform import Rotation

from pex_gym.body.bvh import Joint
from pex_gym.body.skeleton import INDEX, JOINTS

_HANDS_AND_FEET = {"arm": ("hand", "wrist"), "leg": ("foot", "ankle")}
_SPINE_SHARES = {"spine1": 0.5, "spine2": 0.27, "spine3": 0.23}
_COLLAR_SHARE = 0.2
_FOOT_PITCH = 0.3  # radians below level of the line from ankle to toe, when standing
X, Y, Z = np.eye(3)


def _unit(vectors: np.ndarray) -> np.ndarray:
    return vectors / (np.linalg.norm(vectors, axis=-1, keepdims=True) + 1e-12)


def _into(frames: np.ndarray, vectors: np.ndarray) -> np.ndarray:
    return np.einsum("nji,nj->ni", frames, vectors)


def _between(parent: np.ndarray, child: np.ndarray) -> np.ndarray:
    return Rotation.from_matrix(parent.swapaxes(1, 2) @ child).as_rotvec()


def _frames(
    primary: np.ndarray, secondary: np.ndarray, rest_primary: np.ndarray, rest_secondary: np.ndarray
) -> np.ndarray:
    """Return the rotations that take `rest_primary` to `primary`, and `rest_secondary` nearest to `secondary`."""
    first = _unit(primary)
    third = _unit(np.cross(first, secondary))
    rest = np.stack([rest_primary, rest_secondary, np.cross(rest_primary, rest_secondary)])
    return np.stack([first, np.cross(third, first), third], axis=-1) @ rest


def _swing(start: np.ndarray, end: np.ndarray) -> np.ndarray:
    """Return the shortest axis-angle rotations from the unit vector `start` to `end` [N, 3]."""
    return _unit(np.cross(start, end)) * np.arccos(np.clip(_unit(end) @ start, -1, 1))[:, None]


def _snapped(vector: np.ndarray, degrees: float) -> np.ndarray:
    """Offsets are often a little askew of the axis that the rotations were fitted to; use that axis."""
    vector = _unit(vector)
    return np.round(vector) if np.abs(vector).max() > np.cos(np.radians(degrees)) else vector


def _find(joints: list[Joint], side: str, words: tuple[str, ...]) -> Joint:
    for joint in joints:
        name = re.sub("[^a-z]", "", joint.name.rpartition(":")[2].lower())
        for word in words:
            if re.fullmatch(f"(bip|mixamorig)?(({side}|{side[:1]}){word}|{word}({side}|{side[:1]}))", name):
                return joint
    raise ValueError(f"no joint is named like '{side.title()}{words[0].title()}'")


def _limb(end: Joint) -> tuple[Joint, Joint, Joint]:
    """Return the shoulder, elbow and wrist (or hip, knee and ankle) that lead to `end`, passing over twist bones."""
    chain, joint = [end], end.parent
    while joint and len(chain) < 3:
        if not re.search("roll|twist", joint.name, re.IGNORECASE):
            chain.insert(0, joint)
        joint = joint.parent
    if len(chain) < 3 or not joint:
        raise ValueError(f"{end.name!r} is not at the end of a limb")
    return chain[0], chain[1], chain[2]


def _fork(a: Joint, b: Joint) -> Joint:
    def ancestors(joint: Joint | None) -> list[Joint]:
        return [joint, *ancestors(joint.parent)] if joint else []

    for joint in ancestors(a):
        if any(joint is other for other in ancestors(b)):
            return joint
    raise ValueError("it holds more than one skeleton")


def _upright(joint: Joint, up: np.ndarray, left: np.ndarray) -> np.ndarray:
    """Return the constant rotation from SMPL's axes to those of a joint in the trunk."""
    up, left = (_snapped(_into(joint.orientation, _unit(vectors)).mean(axis=0), 29) for vectors in (up, left))
    return _frames(up, left, Y, X)


def _bone(start: Joint, end: Joint, snap: float) -> np.ndarray:
    direction = _unit(end.position - start.position)
    return start.orientation @ _snapped(_into(start.orientation, direction).mean(axis=0), snap)


def _hinged(
    limb: tuple[Joint, Joint, Joint], rest: np.ndarray, axis: np.ndarray, snap: float
) -> tuple[np.ndarray, ...]:
    """Return a limb's upper frames, the hinge's axis-angle rotations, and the hinge axis in the clip's own terms."""
    upper, lower = _bone(limb[0], limb[1], snap), _bone(limb[1], limb[2], snap)
    normal = np.cross(upper, lower)
    own_axis = _unit(_into(limb[0].orientation, normal).sum(axis=0))
    if not own_axis.any():  # it never bends, so take the clip's axes for SMPL's
        own_axis = axis
    # A nearly straight limb does not show its hinge, so there the clip's average takes over.
    hinge = _unit(normal * np.linalg.norm(normal, axis=1, keepdims=True) + 0.1 * limb[0].orientation @ own_axis)
    bend = np.arctan2((normal * hinge).sum(axis=1), (upper * lower).sum(axis=1))
    return _frames(upper, hinge, rest, axis), bend[:, None] * axis, own_axis


def _tip(joint: Joint) -> Joint:
    """Return the farthest child of a wrist or ankle, passing over any that lie on it."""
    if not joint.children:
        raise ValueError(f"{joint.name!r} has no end site")
    beyond = [child if child.offset.any() or not child.children else _tip(child) for child in joint.children]
    return max(beyond, key=lambda child: np.linalg.norm(child.offset))


def retarget(joints: list[Joint]) -> np.ndarray:
    """Return a clip's poses [N, 63]. Raises ValueError if it is not a humanoid with named hands, feet and head."""
    arms, legs = (
        [_limb(_find(joints, side, words)) for side in ("left", "right")] for words in _HANDS_AND_FEET.values()
    )
    head, chest, hips = _find(joints, "", ("head",)), _fork(arms[0][0], arms[1][0]), _fork(legs[0][0], legs[1][0])
    shoulders = (arms[0][0].position + arms[1][0].position) / 2
    seat = (legs[0][0].position + legs[1][0].position) / 2
    pelvis = hips.orientation @ _upright(hips, chest.position - seat, legs[0][0].position - legs[1][0].position)
    to_chest = _upright(chest, shoulders - chest.position, arms[0][0].position - arms[1][0].position)
    thorax = chest.orientation @ to_chest

    pose = np.zeros((len(pelvis), len(JOINTS), 3))
    for name, share in _SPINE_SHARES.items():
        pose[:, INDEX[name]] = share * _between(pelvis, thorax)
    pose[:, INDEX["neck"]] = pose[:, INDEX["head"]] = _between(thorax, head.orientation @ to_chest) / 2
    for side, outward, arm, leg in zip(("left", "right"), (X, -X), arms, legs, strict=True):
        collar, shoulder, elbow, wrist, hip, knee, ankle = (
            INDEX[f"{side}_{name}"] for name in ("collar", "shoulder", "elbow", "wrist", "hip", "knee", "ankle")
        )
        axis = np.cross(outward, Z)
        upper, pose[:, elbow], own_axis = _hinged(arm, outward, axis, snap=25)
        pose[:, collar] = _COLLAR_SHARE * _swing(outward, _into(thorax, upper @ outward))
        pose[:, shoulder] = _between(thorax @ Rotation.from_rotvec(pose[:, collar]).as_matrix(), upper)
        forearm = upper @ Rotation.from_rotvec(pose[:, elbow]).as_matrix()
        pose[:, wrist] = _between(
            forearm, _frames(_bone(arm[2], _tip(arm[2]), snap=29), arm[2].orientation @ own_axis, outward, axis)
        )

        thigh, pose[:, knee], _ = _hinged(leg, -Y, X, snap=9)
        pose[:, hip] = _between(pelvis, thigh)
        shin = thigh @ Rotation.from_rotvec(pose[:, knee]).as_matrix()
        pose[:, ankle] = _swing(
            np.cos(_FOOT_PITCH) * Z - np.sin(_FOOT_PITCH) * Y, _into(shin, _bone(leg[2], _tip(leg[2]), snap=0))
        )
    return pose[:, 1:].reshape(len(pose), -1)
