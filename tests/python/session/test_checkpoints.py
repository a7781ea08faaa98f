"""Checkpoints of real size. `make test-checkpoints` runs these, with PyTorch."""

import copy
import re
import subprocess
import sys

import anybf16
import numpy as np
import pytest
from support import DEVICE, ROOT, assert_same_bits, output_of, relative_error, session

torch = pytest.importorskip("torch")
tf = pytest.importorskip("transformers")
sys.path.append(str(ROOT / "tools"))
import make_models  # noqa: E402
from anybf16.generate import export, files, text  # noqa: E402
from random_checkpoints import save_random  # noqa: E402

SMOLLM2 = "HuggingFaceTB/SmolLM2-135M-Instruct"
PROSE = (ROOT / "LICENSE").read_text()
torch.set_grad_enabled(False)


def compare(name, ours, model, run):
    """`run` gives the result of a PyTorch model in a type."""
    theirs = run(model, torch.bfloat16).float().numpy()
    reference = run(copy.deepcopy(model).float(), torch.float32).numpy()
    our_error, their_error = (relative_error(x, reference) for x in (ours, theirs))
    print(f"\n{name}: relative L2 error {our_error:.3g}, PyTorch's in bf16 {their_error:.3g}")
    assert our_error <= 2 * their_error


def check_language_model(name, model, path, tokens):
    loaded = session(path)
    logits = anybf16.Decoder(loaded).feed(tokens, all_logits=True)
    decoder = anybf16.Decoder(loaded)
    assert_same_bits(np.concatenate([decoder.feed([token]) for token in tokens]), logits)
    compare(name, logits, model, lambda m, _: m(torch.tensor([tokens])).logits[0])


@pytest.mark.parametrize(
    "name", [SMOLLM2, "HuggingFaceTB/SmolLM2-360M-Instruct", "openai-community/gpt2"]
)
def test_trained_logits(name):
    folder, _ = files.find(name)
    tokens = text.Text(folder).encode(" ".join(PROSE.split()))[:200]
    check_language_model(name, export.load_checkpoint(folder), folder, tokens)


def test_smollm2_template_is_that_of_transformers():
    folder, _ = files.find(SMOLLM2)
    expected = tf.AutoTokenizer.from_pretrained(folder).apply_chat_template(
        [{"role": "user", "content": "Grüße 🌍"}], add_generation_prompt=True, return_dict=False
    )
    ours = text.Text(folder)
    assert ours.chat("Grüße 🌍") == expected
    assert "".join(map(ours.streamer(), ours.encode("Grüße 🌍"))) == "Grüße 🌍"


def test_the_manuals_example():
    (code,) = re.findall(
        r"^```py\n(.*?)^```", (ROOT / "docs/generation.md").read_text(), re.M | re.S
    )
    assert output_of(sys.executable, "-c", code)


def assert_answers(model, *options):
    command = [sys.executable, "-m", "anybf16.generate", model, "What is the capital of France?"]
    command += ["--device", DEVICE, "--max-tokens", "40", *options]
    answer = subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout
    print(answer)
    assert "The capital of France is Paris" in answer


@pytest.mark.parametrize("options", [[], ["--int8"], ["--int4"]], ids=["bf16", "int8", "int4"])
def test_smollm2_answers(options):
    assert_answers(SMOLLM2, *options)


# The builder writes bf16 only for CUDA, which it does not need to have.
@pytest.mark.parametrize(("precision", "provider"), [("bf16", "cuda"), ("int4", "cpu")])
def test_smollm2_answers_as_onnxruntime_genai_builds_it(precision, provider, tmp_path):
    checkpoint, _ = files.find(SMOLLM2)
    builder = [sys.executable, "-m", "onnxruntime_genai.models.builder", "-i", checkpoint]
    builder += ["-o", tmp_path / "built", "-c", tmp_path / "cache", "-p", precision, "-e", provider]
    output_of(*builder, "--extra_options", "hf_token=false")
    assert_answers(tmp_path / "built")


def test_qwen35_08b_with_random_weights_in_its_published_layout(tmp_path):
    auto = tf.AutoModelForImageTextToText
    save_random(tmp_path, make_models.qwen35_08b_config(), auto=auto)
    tokens = np.random.default_rng(0).integers(200_000, size=200).tolist()
    check_language_model(
        "Qwen3.5", auto.from_pretrained(tmp_path, dtype=torch.bfloat16), tmp_path, tokens
    )


def minilm():
    name = "sentence-transformers/all-MiniLM-L6-v2"
    sentences = [PROSE[400:900], PROSE[1000:1200]]
    inputs = tf.AutoTokenizer.from_pretrained(name)(sentences, padding=True, return_tensors="pt")
    return tf.AutoModel.from_pretrained(name), dict(inputs), "last_hidden_state"


def resnet50():
    model = tf.AutoModelForImageClassification.from_pretrained("microsoft/resnet-50")
    # Smooth, as photographs are.
    image = torch.nn.functional.interpolate(torch.randn(2, 3, 14, 14), 224, mode="bicubic")
    return model, {"pixel_values": image.bfloat16()}, "logits"


def whisper_encoder():
    name = "openai/whisper-tiny"
    seconds = np.arange(16000 * 10) / 16000
    sweep = np.sin(2 * np.pi * 200 * seconds**2)
    features = tf.AutoFeatureExtractor.from_pretrained(name)(sweep, sampling_rate=16000)
    inputs = {"input_features": torch.tensor(np.array(features.input_features)).bfloat16()}
    return tf.WhisperModel.from_pretrained(name).encoder, inputs, "last_hidden_state"


@pytest.mark.parametrize("recipe", [minilm, resnet50, whisper_encoder])
def test_encoders(recipe):
    torch.manual_seed(0)
    network, inputs, output = recipe()
    model = make_models.Encoder(network.bfloat16(), list(inputs), [output], random=False).eval()
    proto = make_models.trace(model, tuple(inputs.values()), None)
    (ours,) = session(proto.SerializeToString()).run(None, inputs)
    assert ours.dtype == torch.bfloat16

    def run(model, dtype):
        return model(*(x.to(dtype) if x.is_floating_point() else x for x in inputs.values()))[0]

    compare(recipe.__name__, ours.float().numpy(), model, run)
