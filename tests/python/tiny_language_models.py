"""Language models small enough for every test, and what they should answer."""

import json
import shutil

import numpy as np
import tokenizers
from support import BF16, ROOT, parse, wide

LLAMA = ROOT / "tests/models/llama/model.onnx"


def plain_run(model, tokens, past=0, caches=None):
    """One run with every input spelled out: the logits and the new caches."""
    feeds = {
        "input_ids": np.array([tokens]),
        "attention_mask": np.ones((1, past + len(tokens)), np.int64),
        "position_ids": np.arange(past, past + len(tokens))[None],
    }
    for i, info in enumerate(model.get_inputs()[3:]):
        shape = [{"batch": 1, "past": 0}.get(n, n) for n in info.shape]
        dtype = BF16 if "bfloat16" in info.type else np.float32
        feeds[info.name] = caches[i] if caches else np.zeros(shape, dtype)
    logits, *caches = model.run(None, feeds)
    return logits[0], caches


def greedy(model, prompt, count):
    text = list(prompt)
    for _ in range(count):
        text.append(int(wide(plain_run(model, text)[0][-1]).argmax()))
    return text[len(prompt) :]


def fixed_model(logits):
    graph = """g (int64[1,1] input_ids, float[1] "past.0.conv") => (float[1,1,?] logits, float[1] "present.0.conv") {
        logits = Identity(fixed)
        "present.0.conv" = Identity("past.0.conv")
    }"""
    return parse(graph, fixed=np.float32([[logits]]))


def llama_folder(tmp_path):
    """The tiny Llama, whose token n is the word "wn"."""
    folder = tmp_path / "llama"
    folder.mkdir()
    shutil.copy(LLAMA, folder)
    tokenizer = tokenizers.Tokenizer(
        tokenizers.models.WordLevel({f"w{n}": n for n in range(256)}, "w0")
    )
    tokenizer.pre_tokenizer = tokenizers.pre_tokenizers.WhitespaceSplit()
    tokenizer.save(str(folder / "tokenizer.json"))
    template = "{{ bos_token }} {% for m in messages %}{{ m.content }} w2 {% endfor %}{% if add_generation_prompt %}w3{% endif %}"
    config = {"bos_token": {"content": "w1"}, "chat_template": template}
    (folder / "tokenizer_config.json").write_text(json.dumps(config))
    return folder
