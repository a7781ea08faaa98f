"""What a model's configuration files say about generating: its limits, end tokens and penalties."""

import json
from dataclasses import dataclass
from pathlib import Path
from types import UnionType
from typing import Any

from anybf16._core import Error

_GENAI_CONFIG = "genai_config.json"

# The names that architectures give to their context length.
_CONTEXT_LENGTHS = [
    "max_position_embeddings",
    "n_positions",
    "max_seq_len",
    "max_sequence_length",
    "max_target_positions",
    "seq_length",
    "context_length",
]

# genai_config.json does not mention LongRoPE. These types and context lengths have it, with these
# thresholds.
_GENAI_LONGROPE = {("phi3", 131072): 4096, ("phimoe", 131072): 4096, ("phi3small", 131072): 8192}

# The settings that change transformers' greedy output and that we do not implement, each with the
# values, besides null, at which it does nothing.
_UNSUPPORTED: dict[str, list[Any]] = {
    "bad_words_ids": [[]],
    "begin_suppress_tokens": [[]],
    "constraints": [],
    "dola_layers": [],
    "encoder_no_repeat_ngram_size": [0],
    "encoder_repetition_penalty": [1],
    "exponential_decay_length_penalty": [],
    "force_words_ids": [],
    "forced_bos_token_id": [],
    "forced_eos_token_id": [],
    "guidance_scale": [1],
    "max_time": [],
    "min_length": [0, 1],  # It counts the prompt.
    "min_new_tokens": [0],
    "no_repeat_ngram_size": [0],
    "num_beams": [1],
    "penalty_alpha": [0],
    "sequence_bias": [[], {}],
    "stop_strings": [[]],
    "token_healing": [False],
    "watermarking_config": [],
}


@dataclass(frozen=True)
class Config:
    """A JSON object, and the file that it came from, for errors to name."""

    path: Path
    values: dict[str, Any]

    @classmethod
    def read(cls, path: Path) -> "Config":
        """A file that does not exist is empty."""
        try:
            values = json.loads(path.read_bytes()) if path.exists() else {}
        except (ValueError, RecursionError) as error:
            raise Error(f"{path} is not JSON: {error}") from error
        if not isinstance(values, dict):
            raise Error(f"{path} is not a JSON object")
        return cls(path, values)

    def invalid(self, name: str, rule: str) -> Error:
        return Error(f"{self.path}: {name} is {json.dumps(self.values[name]):.80}, but {rule}")

    def get(self, name: str, kind: type | UnionType, default: Any = None) -> Any:
        """`default` stands in for a value that is absent or null."""
        value = self.values.get(name)
        if value is None:
            return default
        if not isinstance(value, kind):
            raise self.invalid(name, f"must be of type {getattr(kind, '__name__', kind)}")
        return value

    def section(self, name: str) -> "Config":
        return Config(self.path, self.get(name, dict, {}))

    def count(self, name: str) -> int | None:
        value: int | None = self.get(name, int)
        if value is not None and not 1 <= value < 2**63:
            raise self.invalid(name, "must be at least 1 and below 2^63")
        return value

    def tokens(self, name: str) -> list[int]:
        """One token, or a list of them."""
        value = self.get(name, int | list, [])
        tokens = value if isinstance(value, list) else [value]
        if not all(isinstance(token, int) and abs(token) < 2**63 for token in tokens):
            raise self.invalid(name, "must hold the numbers of tokens")
        return tokens


def _model_configs(folder: Path) -> list[Config]:
    """The descriptions of the model, with the most specific first."""
    config = Config.read(folder / "config.json")
    genai = Config.read(folder / _GENAI_CONFIG)
    return [genai.section("model"), config.section("text_config"), config]


def end_tokens(folder: Path) -> set[int]:
    configs = [*_model_configs(folder), Config.read(folder / "generation_config.json")]
    return {token for config in configs for token in config.tokens("eos_token_id")}


def genai_export(folder: Path) -> str | None:
    """The name of the ONNX file, if onnxruntime-genai's builder made the folder."""
    decoder = Config.read(folder / _GENAI_CONFIG).section("model").section("decoder")
    name: str | None = decoder.get("filename", str)
    return name


def _rotary(config: Config) -> tuple[str | None, Config]:
    """The kind of rotary scaling, and its parameters as transformers 4 or 5 saves them."""
    name = "rope_parameters" if "rope_parameters" in config.values else "rope_scaling"
    rope = config.section(name)
    return rope.get("rope_type", str) or rope.get("type", str), rope


def context_length(config: Config) -> int | None:
    """The most tokens that a model is meant for, if its configuration says."""
    # Models with no limit, such as XLNet, say -1.
    names = (name for name in _CONTEXT_LENGTHS if config.get(name, int, 0) > 0)
    length = next(map(config.count, names), None)
    kind, rope = _rotary(config)
    if length and kind == "yarn":
        # Qwen's instructions add YaRN and leave max_position_embeddings as it was.
        original = rope.count("original_max_position_embeddings") or length
        return max(length, int(original * rope.get("factor", int | float, 1)))
    return length


def rotary_threshold(config: Config) -> int | None:
    """The length past which LongRoPE turns to other factors, for the tokens in the caches too."""
    kind, rope = _rotary(config)
    if kind not in ("longrope", "su"):
        return None
    name = "original_max_position_embeddings"
    return config.count(name) or rope.count(name)


@dataclass(frozen=True)
class GenerationSettings:
    """What a Decoder must be told to give a model's greedy output, under transformers' names."""

    context_length: int | None
    export_length: int | None
    """The same, but short of where the rotary factors change."""
    head_size: int | None
    """Only onnxruntime-genai's exports need this, since they do not declare it."""
    max_length: int | None
    max_new_tokens: int | None
    repetition_penalty: float
    suppress_tokens: list[int]

    @classmethod
    def read(cls, folder: Path) -> "GenerationSettings":
        """Raises if the folder asks for one that we do not implement."""
        genai, text, whole = models = _model_configs(folder)
        limits = [next(filter(None, map(context_length, models)), None)]
        limits += map(rotary_threshold, models)
        limits.append(_GENAI_LONGROPE.get((genai.get("type", str), limits[0] or 0)))

        if genai.values:
            settings = Config.read(genai.path).section("search")
        elif (file := folder / "generation_config.json").exists():
            settings = Config.read(file)
        else:
            # Older checkpoints keep them in config.json, where max_length is a default of 20.
            given = {name: value for name, value in whole.values.items() if value is not None}
            settings = Config(whole.path, text.values | given | {"max_length": None})
        for name, harmless in _UNSUPPORTED.items():
            if settings.values.get(name) not in [None, *harmless]:
                raise settings.invalid(name, "that is not supported; remove it to run the model")
        return cls(
            context_length=limits[0],
            export_length=min(filter(None, limits), default=None),
            head_size=genai.section("decoder").count("head_size"),
            max_length=settings.count("max_length"),
            max_new_tokens=settings.count("max_new_tokens"),
            repetition_penalty=settings.get("repetition_penalty", int | float, 1),
            suppress_tokens=settings.tokens("suppress_tokens"),
        )

    def max_tokens(self, prompt_length: int) -> int | None:
        """The most tokens that the model's own settings allow an answer."""
        if self.max_new_tokens or not self.max_length:
            return self.max_new_tokens
        return self.max_length - prompt_length
