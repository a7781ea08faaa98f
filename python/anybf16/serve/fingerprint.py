"""`system_fingerprint`: a hash of all but the request that can change an answer."""

import datetime
import hashlib
from collections.abc import Iterator
from importlib.metadata import version
from pathlib import Path

import anybf16
from anybf16.generate.model import LanguageModel

_LIBRARIES = ("tokenizers", "jinja2", "llguidance")
_SETTINGS = ("*.json", "*.jinja", "additional_chat_templates/*.jinja")


def _files_of(model: LanguageModel) -> Iterator[Path]:
    for pattern in _SETTINGS:
        yield from model.folder.glob(pattern)
    # An ONNX file may keep its weights in any file beside it, or below.
    beside = (
        model.path.glob("*.safetensors") if model.path.is_dir() else model.path.parent.rglob("*")
    )
    root = model.path if model.path.is_dir() else model.path.parent
    for file in beside:
        if file.is_file() and not any(p.startswith(".") for p in file.relative_to(root).parts):
            yield file


class Fingerprint:
    """Threads, batching and speculation change no answer, and so are not part of it."""

    def __init__(self, model: LanguageModel, weights: str, device: str) -> None:
        facts: list[object] = [anybf16.__version__, *map(version, _LIBRARIES), weights]
        facts += [model.path.is_dir() or model.path.name, model.context_length]
        if device != "cpu":  # Only a device that flushes subnormals has other bits than the CPU.
            chosen = (d for d in anybf16.devices() if d.name.startswith(device))
            facts += [d.hardware for d in chosen if d.aspects["f32_subnormals"] == "no"]
        contents = set()
        for file in set(_files_of(model)):
            with file.open("rb") as opened:
                contents.add((file.name, hashlib.file_digest(opened, "sha256").hexdigest()))
        self._facts = repr([facts, sorted(contents)])
        self._writes_date = "strftime_now" in (model.text.template or "")

    def __str__(self) -> str:
        today = datetime.date.today().isoformat() if self._writes_date else ""
        return "fp_" + hashlib.sha256((self._facts + today).encode()).hexdigest()[:16]
