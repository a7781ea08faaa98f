"""Answer a prompt with a language model."""

import argparse
import io
import math
import os
import sys
import time
from collections.abc import Callable

import anybf16
from anybf16.generate.config import GenerationSettings

_MAX_TOKENS = 256
_RANGES: dict[str, tuple[Callable[[float], bool], str]] = {
    "seed": (lambda n: 0 <= n < 2**64, "at least 0 and below 2^64"),
    "max-tokens": (lambda n: 1 <= n < 2**63, "at least 1 and below 2^63"),
    "context-length": (lambda n: 1 <= n < 2**63, "at least 1 and below 2^63"),
    "repetition-penalty": (lambda r: 0 < r < math.inf, "finite and above 0"),
    "temperature": (lambda t: 0 <= t < math.inf, "finite and at least 0"),
    "top-p": (lambda p: 0 < p <= 1, "above 0 and at most 1"),
}


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m anybf16.generate", description=__doc__)
    add = parser.add_argument
    add("model", help="a Hugging Face name, or a folder with an ONNX export or a checkpoint")
    add("prompt")
    add("--onnx", metavar="FILE", help="which of the model's exports to run")
    add("--int4", action="store_true", help="quantise the weights to 4 bits, once")
    add("--device", default="cpu", help="cpu (the default), opencl:N or cuda:N")
    add("--threads", type=int, metavar="N")
    add("--reproducible", action="store_true", help="the same bits on every device")
    add("--max-tokens", type=int, metavar="N", help="default: 256, or the model's own if less")
    add("--context-length", type=int, metavar="N", help="default: the model's")
    add("--repetition-penalty", type=float, metavar="R", help="default: the model's, or 1")
    add("--temperature", type=float, default=0, metavar="T", help="default: 0, which is greedy")
    add("--top-p", type=float, default=1, metavar="P", help="default: 1")
    add("--seed", type=int, default=0, metavar="N", help="default: 0")
    form = parser.add_mutually_exclusive_group()
    form.add_argument("--system", metavar="TEXT", help="a system message")
    form.add_argument("--raw", action="store_true", help="continue the prompt, with no template")
    arguments = parser.parse_args()
    # Found now, rather than after a long download.
    for name, (holds, rule) in _RANGES.items():
        value = getattr(arguments, name.replace("-", "_"))
        if value is not None and not holds(value):
            parser.error(f"--{name} must be {rule}")
    return arguments


def answer_limit(
    arguments: argparse.Namespace, settings: GenerationSettings, prompt_length: int
) -> tuple[int, str]:
    """The most tokens that the answer may have, and what sets that limit."""
    limits = []
    if context := arguments.context_length or settings.context_length:
        limits.append((context - prompt_length, f"the context length of {context}"))
    if not arguments.max_tokens and (own := settings.max_tokens(prompt_length)) is not None:
        limits.append((own, "the model's own limit, which --max-tokens overrides"))
    limits.append((arguments.max_tokens or _MAX_TOKENS, "--max-tokens"))
    return min(limits, key=lambda limit: limit[0])


def answer(arguments: argparse.Namespace) -> None:
    from anybf16.generate import files
    from anybf16.generate.text import Text

    # Whatever can be refused is, before a long export.
    anybf16.to_device([0], arguments.device)
    folder, export = files.find(arguments.model, arguments.onnx)
    text, settings = Text(folder), GenerationSettings.read(folder)
    prompt = (
        text.encode(arguments.prompt)
        if arguments.raw
        else text.chat(arguments.prompt, arguments.system)
    )
    max_tokens, limited_by = answer_limit(arguments, settings, len(prompt))
    if max_tokens < 1:
        raise anybf16.Error(
            f"the prompt has {len(prompt)} tokens, which leaves no room within {limited_by}"
        )

    model = files.to_onnx(folder, export, arguments.int4)
    session = anybf16.InferenceSession(
        model, arguments.device, arguments.threads, arguments.reproducible
    )
    decoder = anybf16.Decoder(session, head_size=settings.head_size)
    continues = arguments.raw or text.template is None
    stream = text.streamer(after=prompt if continues else [])
    times = [time.perf_counter()]

    def show(token: int) -> None:
        times.append(time.perf_counter())
        print(stream(token), end="", flush=True)

    tokens = decoder.generate(
        prompt,
        max_tokens=max_tokens,
        stop_tokens=text.stop_tokens,
        temperature=arguments.temperature,
        top_p=arguments.top_p,
        seed=arguments.seed,
        repetition_penalty=arguments.repetition_penalty or settings.repetition_penalty,
        suppress_tokens=settings.suppress_tokens,
        on_token=show,
    )
    print(stream.finish(), flush=True)
    report = f"prompt: {len(prompt)} tokens"
    if tokens:
        report += f", {len(prompt) / (times[1] - times[0]):.1f} tokens/s"
    report += f"; answer: {len(tokens)} tokens"
    if len(tokens) > 1:  # The first comes with the prompt.
        report += f", {(len(tokens) - 1) / (times[-1] - times[1]):.1f} tokens/s"
    if len(tokens) == max_tokens:
        report += f", ended by {limited_by}"
    print(report, file=sys.stderr)


def main() -> int:
    arguments = parse_arguments()
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # The locale may lack a character.
    try:
        answer(arguments)
    except KeyboardInterrupt:
        return 130
    except BrokenPipeError:
        # Python would flush the closed pipe again as it exits.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except ModuleNotFoundError as error:
        print(f"error: {error.name} is missing: install anybf16[generate]", file=sys.stderr)
        return 2
    except (anybf16.Error, OSError) as error:
        print(f"error: {error}", file=sys.stderr)
        return 2
    return 0


if __name__ == "__main__":
    sys.exit(main())
