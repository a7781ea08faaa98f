"""Serve a language model with OpenAI's interface."""

import argparse
import ipaddress
import os
import socket
import sys

import anybf16
from anybf16.generate import command

_MEBIBYTE = 1 << 20
_MEBIBYTES: command.Range = (lambda n: 1 <= n < 2**40, "at least 1 and below 2^40")
_RANGES: dict[str, command.Range] = {
    "port": (lambda n: 0 <= n < 2**16, "from 0 to 65535"),
    "max-texts": command.POSITIVE,
    "max-queue": command.POSITIVE,
    "max-body": _MEBIBYTES,
    "cache-memory": _MEBIBYTES,
}
# Conversations that are read only from where they are new, if the caches' memory has room.
_KEPT_TEXTS = 64


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m anybf16.serve", description=__doc__)
    command.add_model_arguments(parser)
    add = parser.add_argument
    add("--host", default="127.0.0.1", help="default: 127.0.0.1; beyond loopback it needs a key")
    add("--port", type=int, default=8000, help="default: 8000; 0 takes any that is free")
    add("--api-key", default=os.environ.get("ANYBF16_API_KEY"), help="default: $ANYBF16_API_KEY")
    add("--allow-host", action="append", default=[], metavar="NAME", help="a Host header to accept")
    add("--name", help="what clients call the model; default: as it is given here")
    add("--max-texts", type=int, default=32, metavar="N", help="that run at once; default: 32")
    add("--max-queue", type=int, default=256, metavar="N", help="texts in all; default: 256")
    add("--max-body", type=int, default=4, metavar="MIB", help="of a request; default: 4")
    add("--cache-memory", type=int, metavar="MIB", help="default: a quarter of the memory")
    arguments = command.parse(parser, _RANGES)
    if arguments.api_key is not None and not arguments.api_key.strip():
        parser.error("the API key must not be empty")
    return arguments


def run(arguments: argparse.Namespace) -> None:
    import uvicorn

    from anybf16.serve.app import Settings, make_app

    family, *_, address = socket.getaddrinfo(
        arguments.host, arguments.port, type=socket.SOCK_STREAM
    )[0]
    is_loopback = ipaddress.ip_address(address[0]).is_loopback
    if not is_loopback and arguments.api_key is None:
        raise anybf16.Error(f"others could reach {arguments.host}, so it needs --api-key")
    # A port that is taken is found now, rather than after a long download.
    listener = socket.create_server(address, family=family)
    # asyncio sets this only on sockets that it has made itself. Without it, tokens come in bursts.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)

    memory = (arguments.cache_memory or 0) * _MEBIBYTE or anybf16.get_memory_limit() // 4
    model = command.load_model(
        arguments, max_texts=arguments.max_texts, kept_texts=_KEPT_TEXTS, cache_memory=memory
    )
    model.scheduler.make_draft()
    names = {arguments.host, "localhost", "127.0.0.1", "::1", *arguments.allow_host}
    settings = Settings(
        name=arguments.name or arguments.model,
        weights=arguments.weights,
        device=arguments.device,
        api_key=arguments.api_key,
        hosts={name.lower() for name in names} if is_loopback or arguments.allow_host else None,
        max_body=arguments.max_body * _MEBIBYTE,
        max_queue=arguments.max_queue,
    )
    config = uvicorn.Config(make_app(model, settings), access_log=False, log_level="warning")
    host, port = listener.getsockname()[:2]
    host = f"[{host}]" if family == socket.AF_INET6 else host
    print(f"Serving {settings.name} at http://{host}:{port}/v1", file=sys.stderr, flush=True)
    uvicorn.Server(config).run([listener])


def main() -> int:
    arguments = parse_arguments()
    return command.exit_status(lambda: run(arguments), "serve")


if __name__ == "__main__":
    sys.exit(main())
