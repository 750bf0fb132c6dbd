"""A model with its conventions: pictures in, predictions in this package's terms out."""

import hashlib
import sys
from collections.abc import Callable, Mapping
from typing import Any, get_args

import numpy as np

from pex_gym.errors import PexError, brief, require
from pex_gym.joints import JOINT_SETS
from pex_gym.kernels import kernel
from pex_gym.rotations import axis_angles
from pex_gym.targets.spec import METRES, NORMALISATIONS, TO_FRACTIONS, Output, TargetSpec, axes_matrix

#: Some of `keypoints2d` [B, J, 2] in pixels, `joints3d` [B, J, 3] in metres along the crop's axes, `rotations`
#: [B, 22, 3] as axis-angle and `betas` [B, S]; and always `detected` [B].
Prediction = dict[str, np.ndarray]

_SETS_BY_COUNT = {14: "lsp-14", 24: "smpl-24", 33: "blazepose-33", 49: "spin-49"}


@kernel
def _normalise(images: np.ndarray, scale: np.ndarray, shift: np.ndarray, out: np.ndarray) -> None:
    for b in range(len(images)):
        for y in range(images.shape[1]):
            for channel in range(3):
                for x in range(images.shape[2]):
                    out[b, y, x, channel] = images[b, y, x, channel] * scale[channel] + shift[channel]


def _is_module(model: Any) -> bool:
    return "torch" in sys.modules and isinstance(model, sys.modules["torch"].nn.Module)


def weights_hash(model: Any) -> str:
    """Return the SHA-256 of a torch module's weights, or nothing for any other model."""
    if not _is_module(model):
        return ""
    digest, torch = hashlib.sha256(), sys.modules["torch"]
    for value in filter(torch.is_tensor, model.state_dict().values()):
        digest.update(value.detach().cpu().contiguous().flatten().view(torch.uint8).numpy().data)
    return digest.hexdigest()


def _call_torch(model: Any, batch: np.ndarray) -> Any:
    torch = require("torch", "torch")
    inputs, training = torch.from_numpy(batch), []
    if _is_module(model):
        weight = next((p for p in model.parameters() if p.is_floating_point()), None)
        if weight is not None:
            inputs = inputs.to(weight.device, weight.dtype if inputs.is_floating_point() else None)
        training = [module for module in model.modules() if module.training]
    try:
        for module in training:  # evaluate, and hand the model back as it came
            module.training = False
        with torch.no_grad():
            return model(inputs)
    finally:
        for module in training:
            module.training = True


def _as_array(value: Any) -> np.ndarray:
    return np.array(value.detach().cpu().double().numpy() if hasattr(value, "detach") else value, float)


class Target:
    """A pose estimator to examine.

    `model` is any callable or `nn.Module` that takes a batch of images. The keywords are the fields of `TargetSpec`.
    `fingerprint` is a hash that changes whenever the model's answers might; with one, its baseline is cached.
    """

    def __init__(self, model: Callable[..., Any], *, name: str = "", fingerprint: str = "", **conventions: Any) -> None:
        if not callable(model):
            raise PexError(f"a target must be callable, and a {type(model).__name__} is not.")
        self.model, self.fingerprint = model, fingerprint
        self.name = name or getattr(model, "__name__", type(model).__name__)
        self.spec = TargetSpec.create(**conventions)
        if not self.spec.outputs or not (self.spec.joints or "rotations" in self.spec.outputs):
            self.spec = self._completed_spec()
        if not {"keypoints2d", "joints3d", "rotations"} & set(self.spec.outputs):
            raise PexError(f"target {self.name!r} must output keypoints2d, joints3d or rotations. Declare its outputs.")

    def declared(self, **changes: Any) -> "Target":
        """Return the same model under other conventions."""
        return Target(self.model, name=self.name, fingerprint=self.fingerprint, **self.spec.model_dump() | changes)

    def __call__(self, images: np.ndarray) -> Prediction:
        """Predict for RGB `images`, uint8 [B, H, W, 3]."""
        spec, count = self.spec, len(images)
        raw = self._named(self._run(images))
        for key in set(spec.outputs) - {"ignore", *raw}:
            raise PexError(f"target {self.name!r} returned no {key!r}. Correct its outputs.")
        out = {"detected": np.ones(count, bool)}
        if "detected" in raw:
            out["detected"] = self._shaped(raw, "detected", (count,), (count, 1)).reshape(count) > 0.5
        if "keypoints2d" in raw:  # a third column, of confidences, is common
            points = self._shaped(raw, "keypoints2d", *((count, len(spec.joints), n) for n in (2, 3)))[..., :2]
            matrix = axes_matrix(spec.axes2d)
            if spec.coordinates == "pixels":
                fractions = points / (np.abs(matrix).T @ spec.size)
            else:
                fractions = points * TO_FRACTIONS[spec.coordinates][0] + TO_FRACTIONS[spec.coordinates][1]
            out["keypoints2d"] = ((fractions - 0.5) @ matrix.T + 0.5) * spec.size
        if "joints3d" in raw:
            points = self._shaped(raw, "joints3d", (count, len(spec.joints), 3))
            out["joints3d"] = METRES[spec.units] * points @ axes_matrix(spec.axes).T
        if "rotations" in raw:
            forms = [form for n in (24, 22) for form in ((count, n, 3, 3), (count, n, 3), (count, 3 * n))]
            turns = self._shaped(raw, "rotations", *forms)
            turns = axis_angles(turns.reshape(-1, 3, 3)) if turns.ndim == 4 else turns
            out["rotations"] = turns.reshape(count, -1, 3)[:, :22]
        if "betas" in raw:
            out["betas"] = self._shaped(raw, "betas", (count, raw["betas"].shape[-1] if raw["betas"].ndim else 10))
        return out

    def _run(self, images: np.ndarray) -> Any:
        spec = self.spec
        batch = np.ascontiguousarray(images[..., ::-1]) if spec.channels == "bgr" else images
        order = (0, 3, 1, 2) if spec.layout == "nchw" else (0, 1, 2, 3)
        if spec.normalisation == "uint8":
            batch = np.ascontiguousarray(batch.transpose(order))
        else:
            given = spec.normalisation
            mean, deviation = np.array(NORMALISATIONS[given] if isinstance(given, str) else given, np.float32)
            pixels, batch = batch, np.empty(batch.transpose(order).shape, np.float32)
            _normalise(pixels, 1 / (255 * deviation), -mean / deviation, batch.transpose(np.argsort(order)))
        try:
            return _call_torch(self.model, batch) if spec.tensors or _is_module(self.model) else self.model(batch)
        except PexError:
            raise
        except Exception as error:
            raise PexError(
                f"target {self.name!r} raised {brief(error)} (on {batch.dtype} input {list(batch.shape)}). "
                "Fix the model, or its size, layout or normalisation."
            ) from error

    def _named(self, result: Any) -> dict[str, np.ndarray]:
        outputs = self.spec.outputs
        if not isinstance(result, Mapping):
            parts = result if isinstance(result, tuple) or (isinstance(result, list) and len(outputs) > 1) else [result]
            if len(parts) != len(outputs):
                raise PexError(f"target {self.name!r} returned {len(parts)} output(s) but declares {list(outputs)}.")
            result = dict(zip(outputs, parts, strict=True))
        wanted = {*(outputs or get_args(Output)), "detected"} - {"ignore"}
        try:
            return {key: _as_array(value) for key, value in result.items() if key in wanted}
        except (TypeError, ValueError) as error:
            raise PexError(f"target {self.name!r} must return arrays ({brief(error)}). Check its outputs.") from error

    def _shaped(self, raw: dict[str, np.ndarray], key: str, *shapes: tuple[int, ...]) -> np.ndarray:
        if raw[key].shape not in shapes:
            raise PexError(
                f"target {self.name!r} returned {key} of shape {list(raw[key].shape)}, not "
                f"{' or '.join(str(list(shape)) for shape in shapes)}. Correct its joints or outputs."
            )
        return raw[key]

    def _completed_spec(self) -> TargetSpec:
        """Fill in the outputs and joints from the shape of one answer, where that leaves no doubt."""
        spec = self.spec
        result = self._run(np.full((1, spec.size[1], spec.size[0], 3), 255, np.uint8))
        result = result[0] if isinstance(result, tuple) and len(result) == 1 else result
        if spec.outputs or isinstance(result, Mapping):
            raw = self._named(result)
        elif tuple(getattr(result, "shape", ()))[2:] == (2,):
            raw = {"keypoints2d": result}
        else:
            raise PexError(f"declare what target {self.name!r} returns: outputs='keypoints2d', 'joints3d' or 'smpl'.")
        joints = spec.joints
        if (
            not joints
            and "rotations" not in raw
            and (points := raw.get("joints3d", raw.get("keypoints2d"))) is not None
        ):
            by_count = _SETS_BY_COUNT | ({} if "joints3d" in raw else {17: "coco-17"})
            if len(points.shape) != 3 or points.shape[1] not in by_count:
                raise PexError(
                    f"declare the joints of target {self.name!r}: one of {', '.join(JOINT_SETS)}, or their names."
                )
            joints = JOINT_SETS[by_count[points.shape[1]]]
        return spec.model_copy(update={"outputs": spec.outputs or tuple(raw), "joints": joints})
