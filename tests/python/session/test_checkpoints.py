"""Real checkpoints, and the exporter. `make test-checkpoints` runs these, with PyTorch."""

import copy
import subprocess
import sys

import anybf16
import numpy as np
import pytest
from support import BF16, DEVICE, ROOT, assert_same_bits, output_of, relative_error, session

torch = pytest.importorskip("torch")
tf = pytest.importorskip("transformers")
sys.path.append(str(ROOT / "tools"))
import make_models  # noqa: E402
from anybf16.generate import export, files, quantize, text  # noqa: E402

SMOLLM2 = "HuggingFaceTB/SmolLM2-135M-Instruct"
PROSE = (ROOT / "LICENSE").read_text()
torch.set_grad_enabled(False)


def compare(name, ours, model, run):
    """`run` gives the result of a PyTorch model in a type. Returns f32's, and bf16's error."""
    theirs = run(model, torch.bfloat16).float().numpy()
    reference = run(copy.deepcopy(model).float(), torch.float32).numpy()
    our_error, their_error = (relative_error(x, reference) for x in (ours, theirs))
    print(f"\n{name}: relative L2 error {our_error:.3g}, PyTorch's in bf16 {their_error:.3g}")
    assert our_error <= 2 * their_error
    return reference, their_error


def check_language_model(name, model, path, tokens):
    loaded = session(path)
    logits = anybf16.Decoder(loaded).feed(tokens, all_logits=True)
    decoder = anybf16.Decoder(loaded)
    assert_same_bits(np.concatenate([decoder.feed([token]) for token in tokens]), logits)
    return compare(name, logits, model, lambda m, _: m(torch.tensor([tokens])).logits[0])


def dequantized(weight):
    def unpack(pairs):
        return np.stack([pairs & 15, pairs >> 4], -1).reshape(*pairs.shape[:-1], -1)

    levels, scales, zeros = quantize.quantize_rows(weight.numpy().astype(BF16))
    offsets = unpack(levels).astype(np.float32) - unpack(zeros)[:, : scales.shape[1], None]
    return torch.tensor(offsets * scales.astype(np.float32)[..., None]).reshape(weight.shape)


def check_int4(name, model, path, tokens, reference, their_error):
    """Against `model` in f32 with the same quantised weights, which changes it."""
    logits = anybf16.Decoder(session(path)).feed(tokens, all_logits=True)
    for module in model.float().modules():
        if isinstance(module, torch.nn.Linear):
            module.weight = torch.nn.Parameter(dequantized(module.weight.data))
    error = relative_error(logits, model(torch.tensor([tokens])).logits[0].numpy())
    agreement = np.mean(logits.astype(np.float32).argmax(1) == reference.argmax(1))
    print(f"\n{name}, INT4: error {error:.3g}; {agreement:.0%} of likeliest tokens are unchanged")
    assert error <= 2 * their_error


def test_smollm2_logits():
    found = files.prepare(SMOLLM2)
    tokens = text.Text(found.folder).encode(" ".join(PROSE.split()))[:200]
    model = export.load_checkpoint(found.folder)
    reference = check_language_model("SmolLM2", model, found.onnx, tokens)
    check_int4("SmolLM2", model, files.prepare(SMOLLM2, int4=True).onnx, tokens, *reference)


def test_smollm2_template_is_that_of_transformers():
    folder = files.prepare(SMOLLM2).folder
    expected = tf.AutoTokenizer.from_pretrained(folder).apply_chat_template(
        [{"role": "user", "content": "Grüße 🌍"}], add_generation_prompt=True, return_dict=False
    )
    ours = text.Text(folder)
    assert ours.chat("Grüße 🌍") == expected
    assert "".join(map(ours.streamer(), ours.encode("Grüße 🌍"))) == "Grüße 🌍"


def assert_answers(model, *options):
    command = [sys.executable, "-m", "anybf16.generate", model, "What is the capital of France?"]
    command += ["--device", DEVICE, "--max-tokens", "40", *options]
    answer = subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout
    print(answer)
    assert "The capital of France is Paris" in answer


@pytest.mark.parametrize("options", [[], ["--int4"]], ids=["bf16", "int4"])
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


def qwen35_08b():
    rope = dict(rope_type="default", rope_theta=1e7, partial_rotary_factor=0.25)
    config = tf.Qwen3_5TextConfig(
        vocab_size=248320,
        hidden_size=1024,
        intermediate_size=3584,
        num_hidden_layers=24,
        num_attention_heads=8,
        num_key_value_heads=2,
        head_dim=256,
        linear_num_key_heads=16,
        linear_num_value_heads=16,
        linear_key_head_dim=128,
        linear_value_head_dim=128,
        tie_word_embeddings=True,
        rope_parameters=rope,
    )
    return tf.AutoModelForCausalLM.from_config(config, dtype=torch.bfloat16)


def tiny(config, **options):
    sizes = dict(vocab_size=256, hidden_size=64, intermediate_size=128, num_hidden_layers=2)
    heads = dict(num_attention_heads=4, num_key_value_heads=2, head_dim=16)
    return tf.AutoModelForCausalLM.from_config(config(**sizes, **heads, **options))


RANDOM = {
    "qwen35_tiny": lambda: make_models.qwen35(1),
    "qwen35_08b": qwen35_08b,
    "qwen2": lambda: tiny(tf.Qwen2Config),
    "qwen3": lambda: tiny(tf.Qwen3Config),
    "mistral": lambda: tiny(tf.MistralConfig, sliding_window=9),
    "gpt2": lambda: tf.GPT2LMHeadModel(
        tf.GPT2Config(vocab_size=256, n_embd=64, n_layer=2, n_head=4)
    ),
}


@pytest.mark.parametrize("name", RANDOM)
def test_random_weights(name, tmp_path):
    torch.manual_seed(0)
    make_models.randomise(RANDOM[name]()).save_pretrained(tmp_path)
    model = export.load_checkpoint(tmp_path)
    tokens = torch.randint(model.config.vocab_size, [200]).tolist()
    export.export(model, tmp_path / "model.onnx")
    reference = check_language_model(name, model, tmp_path / "model.onnx", tokens)
    quantize.quantize(tmp_path / "model.onnx", tmp_path / "int4.onnx")
    check_int4(name, model, tmp_path / "int4.onnx", tokens, *reference)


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
