"""Answer a prompt with a language model, or chat with one."""

import argparse
import io
import json
import math
import sys
import time
from typing import TYPE_CHECKING, Any

import anybf16
from anybf16.generate import command

if TYPE_CHECKING:
    from anybf16.generate.answer import Answer
    from anybf16.generate.model import LanguageModel, Prompt

_RANGES: dict[str, command.Range] = {
    "seed": (lambda n: 0 <= n < 2**64, "at least 0 and below 2^64"),
    "max-tokens": command.POSITIVE,
    "repetition-penalty": (lambda r: 0 < r < math.inf, "finite and above 0"),
    "presence-penalty": (math.isfinite, "finite"),
    "frequency-penalty": (math.isfinite, "finite"),
    "temperature": (lambda t: 0 <= t < math.inf, "finite and at least 0"),
    "top-p": (lambda p: 0 < p <= 1, "above 0 and at most 1"),
    "top-k": (lambda n: 0 <= n < 2**63, "at least 0 and below 2^63"),
    "min-p": (lambda p: 0 <= p <= 1, "from 0 to 1"),
}
# The arguments that are options of `LanguageModel.stream`.
_ANSWER_OPTIONS = (
    *("max_tokens", "stop", "template_variables"),
    *("temperature", "top_p", "top_k", "min_p", "seed"),
    *("repetition_penalty", "presence_penalty", "frequency_penalty"),
)


def json_object(text: str) -> dict[str, Any]:
    if isinstance(value := json.loads(text), dict):
        return value
    raise ValueError(text)


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m anybf16.generate", description=__doc__)
    add = parser.add_argument
    command.add_model_arguments(parser)
    add("prompt", nargs="?", help='"-" for standard input; with none, a chat, a line at a time')
    add("--max-tokens", type=int, metavar="N", help="default: 256, or the model's own if less")
    add("--stop", action="append", metavar="TEXT", help="end before this; may be repeated")
    add("--repetition-penalty", type=float, metavar="R", help="default: the model's, or 1")
    add("--presence-penalty", type=float, default=0, metavar="X", help="default: 0")
    add("--frequency-penalty", type=float, default=0, metavar="X", help="default: 0")
    add("--temperature", type=float, default=0, metavar="T", help="default: 0, which is greedy")
    add("--top-p", type=float, default=1, metavar="P", help="default: 1")
    add("--top-k", type=int, default=0, metavar="K", help="default: 0, for all tokens")
    add("--min-p", type=float, default=0, metavar="P", help="default: 0")
    add("--seed", type=int, default=0, metavar="N", help="default: 0")
    add("--template-variables", type=json_object, metavar="JSON", help="for the chat template")
    form = parser.add_mutually_exclusive_group()
    form.add_argument("--system", metavar="TEXT", help="a system message")
    form.add_argument("--raw", action="store_true", help="continue the prompt, with no template")
    arguments = command.parse(parser, _RANGES)
    if arguments.raw and arguments.prompt is None:
        parser.error("--raw needs a prompt")
    return arguments


def print_answer(
    model: "LanguageModel", prompt: "Prompt", arguments: argparse.Namespace
) -> "Answer":
    """Its text goes to standard output as it comes, and then its speed to standard error."""
    stream = model.stream(prompt, **{name: getattr(arguments, name) for name in _ANSWER_OPTIONS})
    answer = stream.answer
    start = time.perf_counter()
    first: tuple[float, int] | None = None  # The time of the first piece, and its tokens.
    for piece in stream:
        first = first or (time.perf_counter(), len(answer.tokens))
        print(piece, end="", flush=True)
    end = time.perf_counter()
    print(flush=True)

    first_time, first_count = first or (end, len(answer.tokens))
    report = f"prompt: {len(answer.prompt_tokens)} tokens, {first_time - start:.2f} s"
    report += f"; answer: {len(answer.tokens)} tokens"
    if (later := len(answer.tokens) - first_count) > 0:
        report += f", {later / (end - first_time):.1f} tokens/s"
    if answer.limit:
        report += f", ended by {answer.limit}"
    print(report, file=sys.stderr)
    return answer


def chat(
    model: "LanguageModel", messages: list[dict[str, str]], arguments: argparse.Namespace
) -> None:
    if model.text.template is None:
        raise anybf16.Error("the model has no chat template, so it needs a prompt")
    while True:
        if sys.stdin.isatty():
            print("> ", end="", file=sys.stderr, flush=True)
        if not (line := sys.stdin.readline()):
            return
        if not line.strip():
            continue
        question = {"role": "user", "content": line.rstrip("\r\n")}
        try:
            answer = print_answer(model, [*messages, question], arguments)
        except anybf16.Error as error:
            if not sys.stdin.isatty():
                raise
            print(f"error: {error}", file=sys.stderr)  # The conversation so far is kept.
        else:
            messages += [question, {"role": "assistant", "content": answer.text}]


def run(arguments: argparse.Namespace) -> None:
    model = command.load_model(arguments)
    system = [] if arguments.system is None else [{"role": "system", "content": arguments.system}]
    if arguments.prompt is None:
        chat(model, system, arguments)
        return
    prompt: Any = sys.stdin.read() if arguments.prompt == "-" else arguments.prompt
    if arguments.raw:
        prompt = model.text.encode(prompt)
    elif system:
        prompt = [*system, {"role": "user", "content": prompt}]
    print_answer(model, prompt, arguments)


def main() -> int:
    arguments = parse_arguments()
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # The locale may lack a character.
    if isinstance(sys.stdin, io.TextIOWrapper):
        sys.stdin.reconfigure(errors="surrogateescape")  # The tokenizer's error names the place.
    return command.exit_status(lambda: run(arguments), "generate")


if __name__ == "__main__":
    sys.exit(main())
