"""Finding a model's files, and making and keeping those that it lacks."""

import hashlib
import os
import sys
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from anybf16._core import Error

_TEXT_FILES = ["*config.json", "tokenizer.json", "chat_template.jinja"]
_CHECKPOINT = "model*.safetensors"
_USUAL_EXPORTS = ["model.onnx", "onnx/model.onnx"]


@dataclass(frozen=True)
class ModelFiles:
    folder: Path
    """Holds the tokenizer and the configuration."""
    onnx: Path


def prepare(model: str | Path, *, onnx: str | None = None, int4: bool = False) -> ModelFiles:
    """Download, export and quantise `model`, a folder or a Hugging Face name, as far as needed.

    `onnx` names an export inside it. Otherwise a folder's export is preferred to its checkpoint,
    and a download's checkpoint to its export, which is seldom in bf16.
    """
    names = [onnx] if onnx else _USUAL_EXPORTS
    folder = Path(model)
    if not folder.is_dir():
        folder = _download(str(model), [] if onnx else [_CHECKPOINT, "*.safetensors.index.json"])
        if not onnx and any(folder.glob(_CHECKPOINT)):
            names = []
        else:
            folder = _download(str(model), [name + "*" for name in names])

    file = next((folder / name for name in names if (folder / name).is_file()), None)
    if file is None:
        weights = sorted(folder.glob(_CHECKPOINT))
        if onnx or not weights:
            wanted = onnx or f"{', '.join(_USUAL_EXPORTS)} or {_CHECKPOINT}"
            raise Error(f"{model} has no {wanted}")
        sources = [folder / "config.json", *weights]
        file = _kept("export", sources, lambda target: _export(folder, target))
    if int4:
        source = file
        sources = sorted(source.parent.glob(source.name + "*"))
        file = _kept("quantize", sources, lambda target: _quantize(source, target))
    return ModelFiles(folder, file)


def _download(name: str, patterns: list[str]) -> Path:
    if name.startswith((".", "/")) or name.count("/") > 1 or Path(name).exists():
        raise Error(f"{name} is neither a folder nor a Hugging Face name")
    import huggingface_hub

    try:
        return Path(huggingface_hub.snapshot_download(name, allow_patterns=_TEXT_FILES + patterns))
    except Exception as error:  # Its errors include those of its HTTP library.
        raise Error(f"{name} is not a folder, and cannot be downloaded: {error}") from error


def _export(folder: Path, target: Path) -> None:
    print("Exporting to ONNX with PyTorch. This is done once.", file=sys.stderr)
    try:
        from anybf16.generate import export
    except ModuleNotFoundError as error:
        raise Error(f"exporting needs {error.name}: install anybf16[export]") from error
    export.export(export.load_checkpoint(folder), target)


def _quantize(source: Path, target: Path) -> None:
    from anybf16.generate import quantize

    quantize.quantize(source, target)


def _kept(step: str, sources: list[Path], make: Callable[[Path], None]) -> Path:
    """The file that `make` writes, made again only if its sources or the step's code change."""
    key = hashlib.sha256(Path(__file__).with_name(f"{step}.py").read_bytes())
    for source in sources:
        status = source.stat()
        key.update(f"{source.resolve()} {status.st_size} {status.st_mtime_ns}".encode())
    caches = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    root = Path(os.environ.get("ANYBF16_CACHE_DIR") or caches / "anybf16") / "models"
    folder = root / f"{step}-{key.hexdigest()[:16]}"
    if not folder.is_dir():
        root.mkdir(parents=True, exist_ok=True)
        # The folder appears whole or not at all.
        with tempfile.TemporaryDirectory(prefix="unfinished-", dir=root) as scratch:
            draft = Path(scratch) / "model"
            draft.mkdir()
            make(draft / "model.onnx")
            try:
                draft.rename(folder)
            except OSError:
                if not folder.is_dir():  # Otherwise another process has made the same.
                    raise
        print(f"Kept in {folder}", file=sys.stderr)
    return folder / "model.onnx"
