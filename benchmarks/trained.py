"""Trained checkpoints, exported in bf16 with PyTorch's defaults, beside OpenVINO."""

import argparse
from collections.abc import Callable
from functools import partial

import anybf16
import diffusers
import recipes
import runtimes
import torch
import transformers as tf
from recipes import Recipe, make_models
from timing import best_times, limits, report, to_numpy, use_threads
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.utils.flop_counter import FlopCounterMode

BF16 = torch.bfloat16
HIDDEN = "last_hidden_state"


def recipe_of(model: torch.nn.Module, output: str, **inputs: torch.Tensor) -> Recipe:
    wrapped = make_models.Encoder(model.to(BF16), list(inputs), [output], random=False)
    return wrapped, [tuple(inputs.values())], None


def text_encoder(name: str, texts: int, length: int, kind: type = tf.AutoModel) -> Recipe:
    """A batch whose texts fill from half of `length` to all of it."""
    model = kind.from_pretrained(name)
    lengths = torch.linspace(length // 2, length, texts)
    mask = (torch.arange(length) < lengths[:, None]).long()
    ids = torch.randint(1000, model.config.vocab_size, mask.shape) * mask
    return recipe_of(model, HIDDEN, input_ids=ids, attention_mask=mask)


def image_model(name: str, images: int, kind: type, output: str) -> Recipe:
    pixels = torch.randn(images, 3, 224, 224, dtype=BF16)
    return recipe_of(kind.from_pretrained(name), output, pixel_values=pixels)


def whisper_encoder() -> Recipe:
    model = tf.WhisperModel.from_pretrained("openai/whisper-tiny").encoder
    return recipe_of(model, HIDDEN, input_features=torch.randn(1, 80, 3000, dtype=BF16))


def wav2vec2() -> Recipe:
    model = tf.AutoModelForCTC.from_pretrained("facebook/wav2vec2-base-960h")
    return recipe_of(model, "logits", input_values=torch.randn(1, 3 * 16000, dtype=BF16))


class Denoiser(torch.nn.Module):
    """diffusers calls both its input and its output "sample", and ONNX allows a name only once."""

    inputs = ("sample", "timestep", "text")
    outputs = ("noise",)

    def __init__(self, model: torch.nn.Module) -> None:
        super().__init__()
        self.model = model.to(BF16)

    def forward(self, *inputs: torch.Tensor) -> torch.Tensor:
        return self.model(*inputs).sample


def small_unet() -> Recipe:
    """A diffusion model's denoiser. Unlike the others, it has random weights."""
    model = diffusers.UNet2DConditionModel(
        block_out_channels=(64, 128),
        down_block_types=("CrossAttnDownBlock2D", "DownBlock2D"),
        up_block_types=("UpBlock2D", "CrossAttnUpBlock2D"),
        layers_per_block=1,
        cross_attention_dim=128,
    )
    text = torch.randn(1, 77, 128, dtype=BF16)
    sample = torch.randn(1, 4, 32, 32, dtype=BF16), torch.tensor([500]), text
    return Denoiser(model), [sample], None


classifier = partial(image_model, kind=tf.AutoModelForImageClassification, output="logits")

# The kernels were tuned on these.
TUNED: dict[str, Callable[[], Recipe]] = {
    "all-MiniLM-L6-v2": partial(text_encoder, "sentence-transformers/all-MiniLM-L6-v2", 8, 56),
    "t5-small": partial(text_encoder, "google-t5/t5-small", 3, 40, tf.T5EncoderModel),
    "vit-base": partial(classifier, "google/vit-base-patch16-224", 3),
    "resnet-50": partial(classifier, "microsoft/resnet-50", 3),
    "whisper-tiny": whisper_encoder,
    "small-unet": small_unet,
}
# And not on these.
OTHERS: dict[str, Callable[[], Recipe]] = {
    "distilbert": partial(text_encoder, "distilbert/distilbert-base-uncased", 4, 100),
    "dinov2-small": partial(image_model, "facebook/dinov2-small", 2, tf.AutoModel, HIDDEN),
    "wav2vec2-base": wav2vec2,
}


def count_flops(model: torch.nn.Module, sample: tuple[torch.Tensor, ...]) -> int:
    """Of the products and convolutions. The counter does not know the CPU's fused attention."""
    with sdpa_kernel(SDPBackend.MATH), FlopCounterMode(display=False) as counter:
        model.float()(*(x.float() if x.dtype == BF16 else x for x in sample))
    return counter.get_total_flops()


def compare(name: str, threads: int) -> None:
    torch.manual_seed(0)
    model, (sample,), _ = recipe = (TUNED | OTHERS)[name]()
    narrow = recipes.exported(name, recipe)
    feeds = dict(zip(model.inputs, map(to_numpy, sample), strict=True))
    theirs = runtimes.openvino_run(recipes.in_f32(narrow, name), threads)
    works = {
        "anybf16": partial(runtimes.anybf16_run(narrow, threads), feeds),
        "OpenVINO": partial(theirs, runtimes.widened(feeds)),
    }
    times = best_times(works, 3, pause=0.1)
    group = "trained" if name in TUNED else "other trained"
    report(group, name, "OpenVINO", times["anybf16"], times["OpenVINO"])
    if anybf16.devices()[0].instruction_set != "avx2":
        return
    least_time = count_flops(model.eval(), sample) / limits(threads)["fma"]
    report("trained limit", name, "the f32 FMA limit", times["anybf16"], least_time)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=TUNED | OTHERS, default=list(TUNED | OTHERS))
    arguments = parser.parse_args()
    use_threads(2)
    torch.set_grad_enabled(False)
    for name in arguments.only:
        compare(name, 2)


if __name__ == "__main__":
    main()
