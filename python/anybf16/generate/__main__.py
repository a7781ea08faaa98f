"""Answer a prompt with a language model."""

import argparse
import os
import sys
import time

import anybf16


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
    add("--max-tokens", type=int, default=256, metavar="N", help="default: 256")
    add("--temperature", type=float, default=0, metavar="T", help="default: 0, which is greedy")
    add("--top-p", type=float, default=1, metavar="P", help="default: 1")
    add("--seed", type=int, default=0, metavar="N", help="default: 0")
    form = parser.add_mutually_exclusive_group()
    form.add_argument("--system", metavar="TEXT", help="a system message")
    form.add_argument("--raw", action="store_true", help="continue the prompt, with no template")
    arguments = parser.parse_args()
    # Found now, rather than after a long download.
    for holds, rule in [
        (0 <= arguments.seed < 2**64, "--seed must be at least 0 and below 2^64"),
        (1 <= arguments.max_tokens < 2**63, "--max-tokens must be at least 1 and below 2^63"),
        (0 <= arguments.temperature < float("inf"), "--temperature must be finite and at least 0"),
        (0 < arguments.top_p <= 1, "--top-p must be above 0 and at most 1"),
    ]:
        if not holds:
            parser.error(rule)
    return arguments


def answer(arguments: argparse.Namespace) -> None:
    from anybf16.generate.files import prepare
    from anybf16.generate.text import Text

    anybf16.to_device([0], arguments.device)  # Fails early if there is no such device.
    files = prepare(arguments.model, onnx=arguments.onnx, int4=arguments.int4)
    text = Text(files.folder)
    prompt = (
        text.encode(arguments.prompt)
        if arguments.raw
        else text.chat(arguments.prompt, arguments.system)
    )
    decoder = anybf16.Decoder(
        anybf16.InferenceSession(
            files.onnx, arguments.device, arguments.threads, arguments.reproducible
        )
    )
    piece_of = text.streamer()
    times = [time.perf_counter()]

    def show(token: int) -> None:
        times.append(time.perf_counter())
        print(piece_of(token), end="", flush=True)

    tokens = decoder.generate(
        prompt,
        max_tokens=arguments.max_tokens,
        stop_tokens=text.stop_tokens,
        temperature=arguments.temperature,
        top_p=arguments.top_p,
        seed=arguments.seed,
        on_token=show,
    )
    print(flush=True)
    report = f"prompt: {len(prompt)} tokens"
    if tokens:
        report += f", {len(prompt) / (times[1] - times[0]):.1f} tokens/s"
    report += f"; answer: {len(tokens)} tokens"
    if len(tokens) > 1:  # The first comes with the prompt.
        report += f", {(len(tokens) - 1) / (times[-1] - times[1]):.1f} tokens/s"
    if len(tokens) == arguments.max_tokens:
        report += ", ended by --max-tokens"
    print(report, file=sys.stderr)


def main() -> int:
    arguments = parse_arguments()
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
