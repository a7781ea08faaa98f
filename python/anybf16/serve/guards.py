"""What a request must pass before its parameters are read."""

import hmac
from collections.abc import Set
from http import HTTPStatus
from urllib.parse import urlsplit

from fastapi import Request

from anybf16.serve.errors import ApiError


def check_host(request: Request, hosts: Set[str] | None) -> None:
    """A web page can point its own name at loopback, but cannot change the header."""
    if hosts is None:
        return
    try:
        name = urlsplit(f"//{request.headers.get('host', '')}").hostname
    except ValueError:
        name = None
    if name not in hosts:
        message = "the Host header names no host of this server; see --allow-host"
        raise ApiError(message, HTTPStatus.FORBIDDEN, code="host_not_allowed")


def check_key(request: Request, key: str | None) -> None:
    if key is None:
        return
    scheme, _, given = request.headers.get("authorization", "").partition(" ")
    if scheme.lower() != "bearer" or not hmac.compare_digest(
        given.encode("latin-1"), key.encode(errors="surrogateescape")
    ):
        message = "the API key is missing or wrong"
        raise ApiError(message, HTTPStatus.UNAUTHORIZED, code="invalid_api_key")


async def read_body(request: Request, limit: int) -> bytes:
    # A web page can post other types to any server, without asking it first.
    kind = request.headers.get("content-type", "").partition(";")[0]
    if kind.strip().lower() != "application/json":
        message = "the Content-Type must be application/json"
        raise ApiError(message, HTTPStatus.UNSUPPORTED_MEDIA_TYPE)
    too_large = ApiError(f"the body is over {limit} bytes", HTTPStatus.REQUEST_ENTITY_TOO_LARGE)
    if int(request.headers.get("content-length", 0)) > limit:
        raise too_large
    body = bytearray()
    async for chunk in request.stream():
        body += chunk
        if len(body) > limit:
            raise too_large
    return bytes(body)
