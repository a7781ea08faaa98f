"""Loading a tokenizer with its special tokens, however transformers 4 or 5 saved them."""

from pathlib import Path
from typing import Any

import tokenizers

from anybf16._core import Error
from anybf16.generate.config import Config

_TOKEN_FLAGS = ("single_word", "lstrip", "rstrip", "normalized", "special")
_SPACE = "\u2581"  # As SentencePiece writes it.

# The special tokens of each `tokenizer_class`, where the configuration names no others.
_END = "<|endoftext|>"
_CLASS_TOKENS = {
    "GPT2Tokenizer": dict(bos_token=_END, eos_token=_END, unk_token=_END),
    "GemmaTokenizer": dict(
        bos_token="<bos>", eos_token="<eos>", unk_token="<unk>", pad_token="<pad>"
    ),
    "LlamaTokenizer": dict(bos_token="<s>", eos_token="</s>", unk_token="<unk>"),
    "Qwen2Tokenizer": dict(eos_token=_END, unk_token=_END, pad_token=_END),
}

# How a configuration saves a token: its text, or an object with "content" and flags.
type SavedToken = str | dict[str, Any]


def load_tokenizer(folder: Path, config: Config) -> tuple[tokenizers.Tokenizer, dict[str, str]]:
    """The tokenizer, and the text of each special token that has a name, such as bos_token.

    `config` is the folder's tokenizer_config.json.
    """
    file = folder / "tokenizer.json"
    try:
        tokenizer = tokenizers.Tokenizer.from_str(file.read_text("utf-8-sig"))
    except Exception as error:  # It has no narrower type.
        raise Error(f"cannot read {file}: {error}") from error
    tokenizer.no_truncation()
    tokenizer.no_padding()
    tokenizer.encode_special_tokens = config.get("split_special_tokens", bool, False)

    kind = config.get("tokenizer_class", str, "").removesuffix("Fast")
    if kind == "LlamaTokenizer":
        _follow_llama_options(tokenizer, folder, config)

    saved: dict[str, Any] = config.values
    if "added_tokens_decoder" not in saved:  # Otherwise transformers does not read the map.
        saved = saved | Config.read(folder / "special_tokens_map.json").values
    defaults = _CLASS_TOKENS.get(kind, {}).items()
    saved = {k: v for k, v in defaults if tokenizer.token_to_id(v) is not None} | saved
    named = {k: v for k, v in saved.items() if k.endswith("_token") and isinstance(v, str | dict)}
    extra = saved.get("extra_special_tokens") or saved.get("additional_special_tokens") or []
    if isinstance(extra, dict):
        named, extra = named | extra, []
    try:
        _add_tokens(tokenizer, config, [*named.values(), *extra])
    except (KeyError, TypeError, ValueError) as error:
        raise Error(f"a special or added token of {folder} is malformed: {error}") from error
    return tokenizer, {name: _added_token(token).content for name, token in named.items()}


def _added_token(saved: SavedToken, **overrides: bool) -> tokenizers.AddedToken:
    fields = saved if isinstance(saved, dict) else {"content": saved}
    flags = {name: fields[name] for name in _TOKEN_FLAGS if name in fields}
    return tokenizers.AddedToken(fields["content"], **flags | overrides)


def _add_tokens(tokenizer: tokenizers.Tokenizer, config: Config, special: list[SavedToken]) -> None:
    """Adds those that the configuration has and tokenizer.json lacks."""
    numbered = config.get("added_tokens_decoder", dict, {})
    tokenizer.add_tokens([_added_token(numbered[n]) for n in sorted(numbered, key=int)])
    known = {token.content for token in tokenizer.get_added_tokens_decoder().values()}
    tokens = (_added_token(saved, special=True) for saved in special)
    tokenizer.add_tokens([token for token in tokens if token.content not in known])


def _follow_llama_options(tokenizer: tokenizers.Tokenizer, folder: Path, config: Config) -> None:
    """Llama 2's tokenizer.json puts a space after every special token, whatever its options say.

    transformers follows the options, except for the other families that borrow the class.
    """
    adds_spaces = tokenizer.normalizer and tokenizer.normalizer.normalize_str("a") == _SPACE + "a"
    if adds_spaces and Config.read(folder / "config.json").get("model_type", str) in (
        "llama",
        None,
    ):
        where = "always" if config.get("legacy", bool) else "first"
        tokenizer.normalizer = None
        tokenizer.pre_tokenizer = tokenizers.pre_tokenizers.Metaspace(
            _SPACE, where if config.get("add_prefix_space", bool, True) else "never", split=False
        )
