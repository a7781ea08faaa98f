"""Finding a model's files, and making and keeping those that it lacks."""

import contextlib
import hashlib
import json
import os
import sys
import tempfile
import time
from pathlib import Path

from anybf16._core import Error, supported_architectures
from anybf16.generate.config import Config, genai_export

_TEXT_FILES = [
    "*config.json",
    "tokenizer.json",
    "special_tokens_map.json",
    "chat_template.*",
    "additional_chat_templates/*.jinja",
]
_CHECKPOINT = "model*.safetensors"
_INDEX = "*.safetensors.index.json"
_USUAL_EXPORTS = ["model.onnx", "onnx/model.onnx"]
# The modules whose code decides what an export is, and what is refused.
_EXPORT_CODE = ["export.py", "check.py", "config.py"]
# For so long after a download, the hub is not asked for a newer version.
_FRESH_SECONDS = 24 * 60 * 60
_HUB_SETTINGS = ["HF_ENDPOINT", "HF_HOME", "HF_HUB_CACHE"]


def find(model: str | Path, onnx: str | None = None) -> tuple[Path, Path | None]:
    """The folder of `model`, which may be a Hugging Face name, and the export to run, if any.

    `onnx` names an export inside it. Otherwise a folder's export is preferred to its checkpoint,
    and a download's checkpoint to its export, which is seldom in bf16.
    """
    is_local = Path(model).is_dir()
    folder = (
        Path(model) if is_local else _download(str(model), [] if onnx else [_CHECKPOINT, _INDEX])
    )
    has_checkpoint = not onnx and any(folder.glob(_CHECKPOINT))
    if has_checkpoint and not is_local:
        return folder, None
    named = onnx or genai_export(folder)
    names = [named] if named else _USUAL_EXPORTS
    if not is_local:
        folder = _download(str(model), [name + "*" for name in names])
    file = next((folder / name for name in names if (folder / name).is_file()), None)
    if file is None and not has_checkpoint:
        wanted = named or f"{', '.join(_USUAL_EXPORTS)} or {_CHECKPOINT}"
        raise Error(f"{model} has no {wanted}")
    return folder, file


def runnable(checkpoint: Path) -> Path:
    """The folder itself if anybf16 reads its architecture, and otherwise an export of it."""
    config = Config.read(checkpoint / "config.json")
    if config.get("model_type", str) in [*supported_architectures(), None]:
        return checkpoint
    return exported(checkpoint)


def exported(checkpoint: Path) -> Path:
    """An ONNX file, which is made again only if the checkpoint or the exporter's code changes."""
    key = hashlib.sha256(b"".join(Path(__file__).with_name(n).read_bytes() for n in _EXPORT_CODE))
    weights = sorted([*checkpoint.glob(_CHECKPOINT), *checkpoint.glob(_INDEX)])
    for source in [checkpoint / "config.json", *weights]:
        status = source.stat()
        key.update(os.fsencode(f"{source.resolve()} {status.st_size} {status.st_mtime_ns}"))
    folder = _cache_folder() / "models" / f"export-{key.hexdigest()[:16]}"
    if not folder.is_dir():
        folder.parent.mkdir(parents=True, exist_ok=True)
        # The folder appears whole or not at all.
        with tempfile.TemporaryDirectory(prefix="unfinished-", dir=folder.parent) as scratch:
            draft = Path(scratch) / "model"
            draft.mkdir()
            _export(checkpoint, draft / "model.onnx")
            try:
                draft.rename(folder)
            except OSError:
                if not folder.is_dir():  # Otherwise another process has made the same.
                    raise
        print(f"Kept in {folder}", file=sys.stderr)
    return folder / "model.onnx"


def _export(folder: Path, target: Path) -> None:
    try:
        from anybf16.generate import export
    except ModuleNotFoundError as error:
        kind = Config.read(folder / "config.json").get("model_type", str)
        raise Error(
            f"a {kind} model must be exported, which needs {error.name}: install anybf16[export]"
        ) from error
    print("Exporting to ONNX with PyTorch. This is done once.", file=sys.stderr)
    export.export(export.load_checkpoint(folder), target)


def _cache_folder() -> Path:
    caches = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    return Path(os.environ.get("ANYBF16_CACHE_DIR") or caches / "anybf16")


def _download(name: str, patterns: list[str]) -> Path:
    if name.startswith((".", "/")) or name.count("/") > 1 or Path(name).exists():
        raise Error(f"{name} is neither a folder nor a Hugging Face name")
    # Asking the hub takes longer than loading a small model, so a record says where the files are.
    request = json.dumps([name, patterns, *map(os.environ.get, _HUB_SETTINGS)])
    record = _cache_folder() / "downloads" / hashlib.sha256(request.encode()).hexdigest()[:16]
    with contextlib.suppress(OSError, ValueError):
        paths = [Path(path) for path in json.loads(record.read_bytes())]
        if time.time() - record.stat().st_mtime < _FRESH_SECONDS and all(map(Path.exists, paths)):
            return paths[0]
    import huggingface_hub

    try:
        folder = Path(
            huggingface_hub.snapshot_download(name, allow_patterns=_TEXT_FILES + patterns)
        )
    except Exception as error:  # Its errors include those of its HTTP library.
        raise Error(f"{name} is not a folder, and cannot be downloaded: {error}") from error
    with contextlib.suppress(OSError):
        record.parent.mkdir(parents=True, exist_ok=True)
        record.write_text(json.dumps([str(path) for path in [folder, *folder.rglob("*")]]))
    return folder
