"""Finding a model's files, and making and keeping those that it lacks."""

import hashlib
import os
import sys
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from anybf16._core import Error
from anybf16.generate.config import genai_export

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
# The modules whose code decides what each step makes, and what it refuses.
_CODE = {"export": ["export.py", "check.py", "config.py"], "quantize": ["quantize.py"]}


@dataclass(frozen=True)
class ModelFiles:
    folder: Path
    """Holds the tokenizer and the configuration."""
    onnx: Path


def prepare(model: str | Path, *, onnx: str | None = None, int4: bool = False) -> ModelFiles:
    """Download, export and quantise `model` as far as needed."""
    folder, file = find(model, onnx)
    return ModelFiles(folder, to_onnx(folder, file, int4))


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


def to_onnx(folder: Path, file: Path | None, int4: bool) -> Path:
    """What `find` gave, exported if it is a checkpoint, and quantised if `int4`."""
    if file is None:
        sources = [
            folder / "config.json",
            *sorted([*folder.glob(_CHECKPOINT), *folder.glob(_INDEX)]),
        ]
        file = _kept("export", sources, lambda target: _export(folder, target))
    if not int4:
        return file
    sources = sorted(file.parent.glob(file.name + "*"))
    return _kept("quantize", sources, lambda target: _quantize(file, target))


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
    key = hashlib.sha256(b"".join(Path(__file__).with_name(n).read_bytes() for n in _CODE[step]))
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
