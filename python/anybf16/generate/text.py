"""Between text and tokens."""

import json
from collections.abc import Callable
from datetime import datetime
from pathlib import Path
from typing import Any, NoReturn

import jinja2.sandbox
import tokenizers
from tokenizers.decoders import DecodeStream

from anybf16._core import Error


def _read_json(path: Path) -> dict[str, Any]:
    try:
        return dict(json.loads(path.read_bytes())) if path.exists() else {}
    except (ValueError, TypeError) as error:
        raise Error(f"{path} is not a JSON object: {error}") from error


def _refuse(message: str) -> NoReturn:
    raise jinja2.TemplateError(message)


class Text:
    """A model's tokenizer, chat template and stop tokens, from a folder in Hugging Face's form."""

    def __init__(self, folder: Path) -> None:
        try:
            self.tokenizer = tokenizers.Tokenizer.from_file(str(folder / "tokenizer.json"))
        except Exception as error:  # It has no narrower type.
            raise Error(f"cannot read {folder / 'tokenizer.json'}: {error}") from error
        self.tokenizer.no_truncation()
        self.tokenizer.no_padding()
        config = _read_json(folder / "tokenizer_config.json")
        self._special_tokens = {
            name: value["content"] if isinstance(value, dict) else value
            for name, value in config.items()
            if name.endswith("_token") and isinstance(value, str | dict)
        }

        file = folder / "chat_template.jinja"
        template = file.read_text("utf-8") if file.exists() else config.get("chat_template")
        if isinstance(template, list):
            template = next((t["template"] for t in template if t["name"] == "default"), None)
        self._template: str | None = template

        stops = {self.tokenizer.token_to_id(self._special_tokens.get("eos_token", ""))}
        for name in ("config.json", "generation_config.json"):
            ids = _read_json(folder / name).get("eos_token_id")
            stops.update(ids if isinstance(ids, list) else [ids])
        self.stop_tokens: list[int] = sorted(token for token in stops if token is not None)

    def encode(self, text: str) -> list[int]:
        return list(self.tokenizer.encode(text).ids)

    def chat(self, prompt: str, system: str | None = None) -> list[int]:
        """The tokens of a conversation up to the answer. With no template, those of `prompt`."""
        if self._template is None:
            if system is not None:
                raise Error("the model has no chat template, so it takes no system message")
            return self.encode(prompt)
        messages = [] if system is None else [{"role": "system", "content": system}]
        messages.append({"role": "user", "content": prompt})
        # A template is a program that came with the model, so it runs in a sandbox.
        environment = jinja2.sandbox.ImmutableSandboxedEnvironment(
            trim_blocks=True, lstrip_blocks=True, extensions=["jinja2.ext.loopcontrols"]
        )
        try:
            text = environment.from_string(self._template).render(
                messages=messages,
                add_generation_prompt=True,
                raise_exception=_refuse,
                strftime_now=datetime.now().strftime,
                **self._special_tokens,
            )
        except jinja2.TemplateError as error:
            raise Error(f"the chat template failed: {error}") from error
        return list(self.tokenizer.encode(text, add_special_tokens=False).ids)

    def streamer(self) -> Callable[[int], str]:
        """A function from each next token to its text. It holds back parts of characters."""
        stream = DecodeStream(skip_special_tokens=True)
        return lambda token: stream.step(self.tokenizer, token) or ""
