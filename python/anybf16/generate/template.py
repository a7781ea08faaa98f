"""Finding a model's chat template, and rendering it as transformers does."""

import functools
import json
from collections.abc import Mapping, Sequence
from datetime import datetime
from pathlib import Path
from typing import Any, NoReturn

import jinja2.ext
import jinja2.nodes
import jinja2.parser
import jinja2.sandbox

from anybf16._core import Error
from anybf16.generate.config import Config

type Message = Mapping[str, Any]


def find_template(folder: Path, tokenizer_config: Config) -> str | None:
    """The default template. Files of their own come first, and a processor's template last."""
    files = {file.stem: file for file in folder.glob("additional_chat_templates/*.jinja")}
    if (folder / "chat_template.jinja").exists():
        files.setdefault("default", folder / "chat_template.jinja")
    if files:
        file = _default(files)
        try:
            return file.read_text("utf-8-sig")
        except UnicodeError as error:
            raise Error(f"{file} is not UTF-8: {error}") from error

    processors = (Config.read(folder / n) for n in ("chat_template.json", "processor_config.json"))
    for config in (tokenizer_config, *processors):
        saved = config.get("chat_template", str | list | dict)
        if isinstance(saved, list):
            saved = {t.get("name"): t.get("template") for t in saved if isinstance(t, dict)}
        if saved is not None:
            template = _default(saved) if isinstance(saved, dict) else saved
            if not isinstance(template, str):
                raise config.invalid("chat_template", "a template must be a string")
            return template
    return None


def _default[T](templates: dict[str, T]) -> T:
    if "default" not in templates:
        raise Error(f'none of the chat templates {list(templates)} is named "default"')
    return templates["default"]


class _GenerationTag(jinja2.ext.Extension):
    """{% generation %} marks the assistant's words for training. It renders what it encloses."""

    tags = {"generation"}  # noqa: RUF012

    def parse(self, parser: jinja2.parser.Parser) -> jinja2.nodes.Node:
        line = next(parser.stream).lineno
        body = parser.parse_statements(("name:endgeneration",), drop_needle=True)
        return jinja2.nodes.Scope(body, lineno=line)


def _to_json(
    value: Any,
    ensure_ascii: bool = False,
    indent: int | None = None,
    separators: tuple[str, str] | None = None,
    sort_keys: bool = False,
) -> str:
    """Jinja's own filter sorts the keys, and escapes for HTML."""
    return json.dumps(
        value, ensure_ascii=ensure_ascii, indent=indent, separators=separators, sort_keys=sort_keys
    )


def _refuse(message: str) -> NoReturn:
    raise jinja2.TemplateError(message)


@functools.lru_cache(maxsize=8)
def _compiled(template: str) -> jinja2.Template:
    # A template is a program that came with the model, so it runs in a sandbox.
    environment = jinja2.sandbox.ImmutableSandboxedEnvironment(
        trim_blocks=True, lstrip_blocks=True, extensions=[jinja2.ext.loopcontrols, _GenerationTag]
    )
    environment.filters["tojson"] = _to_json
    environment.globals.update(
        raise_exception=_refuse,
        strftime_now=lambda pattern: datetime.now().strftime(pattern),
        add_generation_prompt=True,
        tools=None,
        documents=None,
    )
    return environment.from_string(template)


def render(template: str, messages: Sequence[Message], variables: Mapping[str, Any]) -> str:
    """The conversation, up to where the assistant's next message starts."""
    try:
        return _compiled(template).render(variables, messages=messages)
    except Exception as error:  # A template's expressions raise Python's errors too.
        raise Error(f"the chat template failed: {error}") from error
