"""Starting `anybf16.serve` on a free port of loopback."""

import contextlib
import json
import re
import signal
import subprocess
import sys
import time
import urllib.request

import tokenizers
from tiny_checkpoints import save, tensors_of

TEMPLATE = "{% for m in messages %}{{ m.role }}: {{ m.content }}\n{% endfor %}assistant: "
END = "<|end|>"


def chat_folder(folder):
    """A model with random weights, a token for each byte, a few merges, and an end token."""
    tokenizer = tokenizers.ByteLevelBPETokenizer()
    tokenizer.train_from_iterator(
        ["the cat sat on the mat"] * 3, 270, special_tokens=[END], show_progress=False
    )
    tokenizer.save(str(folder / "tokenizer.json"))
    (folder / "tokenizer_config.json").write_text(
        json.dumps({"chat_template": TEMPLATE, "eos_token": END})
    )
    size = tokenizer.get_vocab_size()
    return save(
        folder,
        tensors=tensors_of("mistral", size),
        vocab_size=size,
        max_position_embeddings=60_000,
        sliding_window=None,
    )


@contextlib.contextmanager
def serving(model, *options):
    """Gives the server's root URL. It must then stop at Ctrl-C, having printed nothing more."""
    command = [sys.executable, "-m", "anybf16.serve", model, "--port=0", *options]
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
    ) as server:
        try:
            line = server.stdout.readline()
            url = re.search(r"http://\S+:\d+", line)
            assert url, line + server.stdout.read()
            yield url[0]
            server.send_signal(signal.SIGINT)
            assert (server.communicate(timeout=60)[0], server.returncode) == ("", 130)
        finally:
            server.kill()


def metrics(url):
    with urllib.request.urlopen(f"{url}/metrics") as response:
        lines = response.read().decode().splitlines()
    return {
        name: float(x) for name, x in (s.rsplit(" ", 1) for s in lines if not s.startswith("#"))
    }


def wait_for(url, **wanted):
    """Until the metrics of these names, less their prefix, have these values."""
    for _ in range(3000):
        found = metrics(url)
        if all(found[f"anybf16_{name}"] == value for name, value in wanted.items()):
            return found
        time.sleep(0.01)
    raise AssertionError(found)
