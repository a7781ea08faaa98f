"""What the commands that load a language model share."""

import argparse
import os
import sys
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any

import anybf16

if TYPE_CHECKING:
    from anybf16.generate.model import LanguageModel

type Range = tuple[Callable[[float], bool], str]

POSITIVE: Range = (lambda n: 1 <= n < 2**63, "at least 1 and below 2^63")
_MODEL_RANGES: dict[str, Range] = {
    "context-length": POSITIVE,
    "threads": (lambda n: 1 <= n < 2**31, "at least 1 and below 2^31"),
}


def add_model_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("model", help="a Hugging Face name, or a folder with a checkpoint or an ONNX export")
    add("--onnx", metavar="FILE", help="which of the model's exports to run")
    formats = parser.add_mutually_exclusive_group()
    for bits in (4, 8):
        formats.add_argument(
            f"--int{bits}",
            dest="weights",
            action="store_const",
            const=f"int{bits}",
            default="bf16",
            help=f"quantise the weights to {bits} bits",
        )
    add("--device", default="cpu", help="cpu (the default), opencl:N or cuda:N")
    add("--threads", type=int, metavar="N")
    add("--reproducible", action="store_true", help="the same bits on every device")
    add("--context-length", type=int, metavar="N", help="default: the model's")
    add("--no-speculate", action="store_true", help="guess no tokens, and make no 4-bit copy")


def parse(parser: argparse.ArgumentParser, ranges: Mapping[str, Range]) -> argparse.Namespace:
    """A number out of range is found now, rather than after a long download."""
    arguments = parser.parse_intermixed_args()
    for name, (holds, rule) in {**_MODEL_RANGES, **ranges}.items():
        value = getattr(arguments, name.replace("-", "_"))
        if value is not None and not holds(value):
            parser.error(f"--{name} must be {rule}")
    return arguments


def load_model(arguments: argparse.Namespace, **options: Any) -> "LanguageModel":
    return anybf16.LanguageModel(
        arguments.model,
        arguments.device,
        arguments.threads,
        arguments.reproducible,
        arguments.weights,
        not arguments.no_speculate,
        onnx=arguments.onnx,
        context_length=arguments.context_length,
        **options,
    )


def exit_status(work: Callable[[], None], extra: str) -> int:
    """Does `work`, which needs the packages of `extra`. An error becomes one line."""
    try:
        work()
    except KeyboardInterrupt:
        return 130
    except BrokenPipeError:
        # Python would flush the closed pipe again as it exits.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except ModuleNotFoundError as error:
        print(f"error: {error.name} is missing: install anybf16[{extra}]", file=sys.stderr)
        return 2
    except (anybf16.Error, OSError) as error:
        print(f"error: {error}", file=sys.stderr)
        return 2
    return 0
