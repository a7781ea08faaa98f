"""The server's guards and limits, and its fingerprint."""

import http.client
import json
import socket
import subprocess
import sys

import anybf16
import pytest
from anybf16.serve.fingerprint import Fingerprint
from servers import chat_folder, metrics, serving, wait_for
from tiny_checkpoints import save, tensors_of

JSON = {"Content-Type": "application/json"}
SHORT = {"prompt": "x", "max_tokens": 1}
# Its schema keeps it from ending for many seconds.
ENDLESS = {"prompt": "x", "max_tokens": 50_000, "response_format": {"type": "json_schema", "json_schema": {"schema": {"type": "string", "minLength": 50_000}}}}  # fmt: skip


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return chat_folder(tmp_path_factory.mktemp("model"))


@pytest.fixture(scope="module")
def url(folder):
    with serving(
        folder, "--max-queue=3", "--max-texts=2", "--max-body=1", "--allow-host=Proxy"
    ) as url:
        yield url


def send(url, body=None, headers=JSON, path="/v1/completions"):
    connection = http.client.HTTPConnection(url.removeprefix("http://"), timeout=60)
    data = json.dumps(body) if isinstance(body, dict) else body
    connection.request("GET" if body is None else "POST", path, data, headers)
    return connection


def status(url, *arguments, **options):
    """An error must be in OpenAI's form."""
    connection = send(url, *arguments, **options)
    response = connection.getresponse()
    body = response.read()
    connection.close()
    assert response.status == 200 or set(json.loads(body)["error"]) == {
        "message",
        "type",
        "param",
        "code",
    }
    return response.status


@pytest.mark.parametrize(
    ("host", "expected"),
    [
        ("localhost:1", 200),
        ("[::1]:80", 200),
        ("proxy", 200),
        ("localhost.example", 403),
        ("[", 403),
        ("", 403),
    ],
)
def test_the_host_header(url, host, expected):
    assert status(url, SHORT, JSON | {"Host": host}) == expected
    assert status(url, None, {"Host": host}, "/health") == expected


@pytest.mark.parametrize(
    "body",
    [
        b"",
        b"{",
        b"[]",
        b"\xff",
        b'{"prompt": "\\ud800"}',
        b'{"prompt": "x", "top_p": NaN}',
        b"[" * 100_000,
    ],
    ids=range(7),
)
def test_a_body_that_is_not_a_request(url, body):
    assert status(url, body) == 400


def test_other_types_paths_and_methods(url):
    assert status(url, SHORT, {"Content-Type": "text/plain"}) == 415
    assert (status(url, SHORT, path="/v1/embeddings"), status(url)) == (404, 405)


def test_a_large_body_is_refused_before_it_is_read(url):
    assert status(url, b"", JSON | {"Content-Length": str(1 << 40)}) == 413
    assert status(url, iter([b" " * (1 << 20), b" "])) == 413


def test_a_client_that_leaves_in_the_middle_of_its_body(url):
    send(url, b"{", JSON | {"Content-Length": "100"}).close()
    assert status(url, SHORT) == 200


@pytest.mark.parametrize("streams", [False, True])
def test_a_full_queue_refuses_and_a_client_that_leaves_stops_costing(url, streams):
    assert status(url, SHORT | {"n": 4}) == 400
    clients = [send(url, ENDLESS | {"stream": streams}) for _ in range(3)]
    wait_for(url, running=2, waiting=1)
    assert status(url, SHORT) == 429
    for client in clients:
        client.close()
    steps = wait_for(url, running=0, waiting=0)["anybf16_steps_total"]
    assert status(url, SHORT) == 200
    assert metrics(url)["anybf16_steps_total"] == steps + 1


def test_a_key_guards_all_but_health(folder):
    with serving(folder, "--api-key=sécret") as url:
        assert status(url, path="/health") == 200
        for path in ("/metrics", "/v1/models"):
            assert status(url, path=path) == 401
        for key, expected in [("Bearer sécret", 200), ("Bearer secret", 401), ("sécret", 401)]:
            assert status(url, SHORT, JSON | {"Authorization": key.encode()}) == expected


def test_what_keeps_it_from_starting(folder):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        for options, message in [
            (["--host=0.0.0.0"], "needs --api-key"),
            (["--api-key="], "must not be empty"),
            (["--port=65536"], "from 0 to 65535"),
            ([f"--port={taken.getsockname()[1]}"], "in use"),
        ]:
            result = subprocess.run(
                [sys.executable, "-m", "anybf16.serve", folder, *options],
                capture_output=True,
                text=True,
                timeout=60,
            )
            assert (
                result.returncode == 2
                and message in result.stderr
                and "Traceback" not in result.stderr
            )


def test_the_fingerprint_follows_what_can_change_an_answer(tmp_path):
    def fingerprint(weights="bf16", **options):
        model = anybf16.LanguageModel(tmp_path, weights=weights, **options)
        return str(Fingerprint(model, weights, "cpu"))

    chat_folder(tmp_path)
    found = [fingerprint()]
    assert fingerprint(threads=1, speculate=False, max_texts=1) == found[0]
    found += [fingerprint("int8"), fingerprint(context_length=99)]
    (tmp_path / "chat_template.jinja").write_text("x")
    found.append(fingerprint())
    (tmp_path / "generation_config.json").write_text('{"repetition_penalty": 2}')
    found.append(fingerprint())
    config = json.loads((tmp_path / "config.json").read_text())
    tensors = tensors_of("mistral", config["vocab_size"])
    tensors["model.norm.weight"][5] = 3
    save(tmp_path, tensors=tensors, **config)
    assert len({*found, fingerprint()}) == 6
