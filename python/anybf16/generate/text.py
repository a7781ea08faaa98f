"""Between text and tokens."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

from anybf16._core import Error
from anybf16.generate.config import Config, end_tokens
from anybf16.generate.stream import TextStream
from anybf16.generate.template import Message, find_template, render
from anybf16.generate.tokenizer import load_tokenizer


class Text:
    """A model's tokenizer, chat template and stop tokens, from a folder in Hugging Face's form."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._config = Config.read(folder / "tokenizer_config.json")
        self.tokenizer, self._special_tokens = load_tokenizer(folder, self._config)
        stops = end_tokens(folder)
        if end := self._special_tokens.get("eos_token"):
            stops.add(self.tokenizer.token_to_id(end))
        self.stop_tokens: list[int] = sorted(stops)

    @cached_property
    def template(self) -> str | None:
        return find_template(self._folder, self._config)

    def encode(self, text: str, add_special_tokens: bool = True) -> list[int]:
        try:
            text.encode()  # Bytes of a command line that are not UTF-8 fail here, with their place.
            return list(self.tokenizer.encode(text, add_special_tokens=add_special_tokens).ids)
        except Exception as error:  # It has no narrower type.
            raise Error(f"cannot tokenize the prompt: {error}") from error

    def chat(
        self, prompt: str, system: str | None = None, variables: Mapping[str, Any] | None = None
    ) -> list[int]:
        """The tokens of a conversation up to the answer. With no template, those of `prompt`."""
        if self.template is None and system is None:
            return self.encode(prompt)
        messages = [] if system is None else [{"role": "system", "content": system}]
        return self.apply_template([*messages, {"role": "user", "content": prompt}], variables)

    def apply_template(
        self, messages: Sequence[Message], variables: Mapping[str, Any] | None = None
    ) -> list[int]:
        """The tokens of transformers' `apply_chat_template` with `add_generation_prompt`."""
        if self.template is None:
            raise Error("the model has no chat template, so it takes only a plain prompt")
        # With this setting, transformers takes control tokens in a message as plain text.
        if self._config.get("sanitize_control_tokens", bool):
            for token in self.tokenizer.get_added_tokens_decoder().values():
                if any(token.content.strip() and token.content in str(m) for m in messages):
                    rule = f"that is not supported, and a message holds {token.content}"
                    raise self._config.invalid("sanitize_control_tokens", rule)
        text = render(self.template, messages, {**self._special_tokens, **(variables or {})})
        return self.encode(text, add_special_tokens=False)

    def streamer(self, after: Sequence[int] = ()) -> TextStream:
        return TextStream(self.tokenizer, after)
