"""Classifiers from timm and transformers, and detectors from transformers, by hub name or from a folder."""

import json
import tempfile
import warnings
from pathlib import Path
from typing import Any

import timm
import torch
from filelock import FileLock
from huggingface_hub import hf_hub_download
from torch import nn

from pex_gym.cache import cache_dir, file_hash, json_hash, write_atomically
from pex_gym.errors import PexError, brief, require
from pex_gym.targets.classifier import Classifier
from pex_gym.targets.devices import GPU_BATCH, torch_device
from pex_gym.targets.image_model import weights_hash
from pex_gym.targets.labels import NOTHING
from pex_gym.targets.runtime import Network, import_openvino


class _Logits(nn.Module):
    def __init__(self, model: nn.Module) -> None:
        super().__init__()
        self.model = model

    def forward(self, images: torch.Tensor) -> torch.Tensor:
        return self.model(pixel_values=images).logits


class _Detections(_Logits):
    """Each class's best score over the boxes, and then how far the best of all falls short of 1."""

    def forward(self, images: torch.Tensor) -> torch.Tensor:
        logits = super().forward(images)
        has_background = logits.shape[2] > self.model.config.num_labels  # type: ignore[union-attr, operator]
        best = (logits.softmax(2)[..., :-1] if has_background else logits.sigmoid()).amax(1)
        return torch.cat([best, 1 - best.amax(1, keepdim=True)], 1)


def _from_timm(name: str, config: dict[str, Any]) -> tuple[nn.Module, dict[str, Any]]:
    module = timm.create_model(f"{'local-dir' if Path(name).is_dir() else 'hf-hub'}:{name}", pretrained=True)
    data = timm.data.resolve_model_data_config(module)
    labels = config.get("label_names") or ()
    return module, {"size": data["input_size"][:0:-1], "normalisation": (data["mean"], data["std"]), "labels": labels}


def _from_transformers(name: str, config: dict[str, Any]) -> tuple[nn.Module, dict[str, Any]]:
    transformers, detects = require("transformers", "objects"), config["architectures"][0].endswith("ObjectDetection")
    transformers.logging.disable_progress_bar()
    transformers.logging.set_verbosity_error()
    kind = transformers.AutoModelForObjectDetection if detects else transformers.AutoModelForImageClassification
    model, report = kind.from_pretrained(name, use_safetensors=True, output_loading_info=True, trust_remote_code=False)
    if report["missing_keys"]:  # the library would fill them at random
        raise ValueError(f"it lacks the weight {min(report['missing_keys'])}")
    processor = transformers.AutoImageProcessor.from_pretrained(name, trust_remote_code=False)
    size = dict(processor.crop_size if getattr(processor, "do_center_crop", False) else processor.size)
    normalised = getattr(processor, "do_normalize", True)
    return (_Detections if detects else _Logits)(model), {
        "size": size.get("shortest_edge") or (size["width"], size["height"]),
        "normalisation": (processor.image_mean, processor.image_std) if normalised else "0..1",
        "labels": [model.config.id2label[index] for index in range(model.config.num_labels)] + [NOTHING] * detects,
    }


def _on_openvino(classifier: Classifier) -> Network:
    """Convert the model once, and keep it in the cache under its own hash, so that a damaged file is made again."""
    ov, (width, height) = import_openvino(), classifier.spec.size
    stem = f"classifier-{json_hash([classifier.fingerprint, width, height, ov.__version__])[:24]}"
    with FileLock(cache_dir() / f"{stem}.lock"):
        for path in cache_dir().glob(f"{stem}-*.xml"):
            if path.with_suffix(".bin").exists() and path.stem == f"{stem}-{_pair_hash(path)}":
                return Network(path)
        with tempfile.TemporaryDirectory(dir=cache_dir()) as folder, warnings.catch_warnings(action="ignore"):
            example = torch.zeros(1, 3, height, width)
            converted = ov.convert_model(classifier.model, example_input=example, input=list(example.shape))
            ov.save_model(converted, made := Path(folder, "model.xml"), compress_to_fp16=False)
            path = cache_dir() / f"{stem}-{_pair_hash(made)}.xml"
            for suffix in (".bin", ".xml"):
                write_atomically(path.with_suffix(suffix), made.with_suffix(suffix).read_bytes())
    return Network(path)


def _pair_hash(path: Path) -> str:
    return json_hash([file_hash(path), file_hash(path.with_suffix(".bin"))])[:16]


def from_hub(name: str, conventions: dict[str, Any], device: str, weights: Path | None, in_torch: bool) -> Classifier:
    """Load a model with its own input size, normalisation and labels. On a CPU it runs on OpenVINO."""
    try:
        path = Path(name, "config.json") if Path(name).is_dir() else Path(hf_hub_download(name, "config.json"))
        config = json.loads(path.read_text("utf-8-sig"))
        module, own = (_from_timm if "architecture" in config else _from_transformers)(name, config)
    except PexError:
        raise
    except Exception as error:
        raise PexError(
            f"cannot load {name!r} as a timm or transformers classifier or detector ({brief(error)})."
        ) from error
    place = torch_device(device)
    options: dict[str, Any] = (
        own | {"name": name, "batch_size": 16 if place.type == "cpu" else GPU_BATCH // 2} | conventions
    )
    classifier = Classifier(module.eval().to(place), **options)
    classifier = classifier.with_weights(Path(weights)) if weights else classifier
    classifier.fingerprint = weights_hash(classifier.model)
    if in_torch or place.type != "cpu":
        return classifier
    try:
        network = _on_openvino(classifier)
    except OSError:
        raise
    except Exception:  # OpenVINO lacks one of its operations; torch gives the same answers, more slowly
        return classifier
    options |= {"fingerprint": classifier.fingerprint, "concurrent": True}
    return Classifier(network, **options)
