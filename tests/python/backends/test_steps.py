"""A checkpoint's steps on ANYBF16_TEST_DEVICE, where keys lie in pages and steps are replayed.

test_cuda.py and test_opencl.py run these. The expected bits are the CPU's, with default settings.
"""

import anybf16
import numpy as np
import pytest
from support import DEVICE, assert_same_bits, session
from tiny_checkpoints import VOCABULARY, save

pytestmark = pytest.mark.skipif(DEVICE == "cpu", reason="ANYBF16_TEST_DEVICE names no device")
TOKENS = np.random.default_rng(0).integers(VOCABULARY, size=300).tolist()


@pytest.mark.parametrize(("kind", "window"), [("mistral", None), ("gemma2", 3), ("mixtral", None)])
def test_steps_across_the_end_of_a_page_and_back(kind, window, tmp_path):
    def logits(device):
        decoder = anybf16.Decoder(
            session(save(tmp_path, kind, sliding_window=window), device, False)
        )
        rows = [decoder.feed(TOKENS[:251], all_logits=True)]
        rows += [decoder.feed([token]) for token in TOKENS[251:262]]
        decoder.rewind(254)
        rows += [decoder.feed(TOKENS[i : i + 3], all_logits=True) for i in range(4)]
        return np.concatenate(rows)

    assert_same_bits(logits(DEVICE), logits("cpu"))


@pytest.mark.parametrize("weights", ["bf16", "int4"])
def test_texts_that_share_pages_and_guess_while_the_pool_grows(weights, tmp_path):
    save(tmp_path, sliding_window=None)

    def answers(device, **options):
        model = anybf16.LanguageModel(tmp_path, device, weights=weights, **options)
        prompts = [[*TOKENS[:40], n, 7, n] for n in range(7)]
        first = model.generate(prompts[0], 12, logprobs=1)
        return first, model.generate_batch(prompts, 8, temperature=0.7, logprobs=1)

    assert answers(DEVICE, speculate="always") == answers("cpu", speculate=False)


def test_a_bad_token_in_a_replayed_step_is_an_error_and_the_text_goes_on(tmp_path):
    ours, cpu = (anybf16.Decoder(session(save(tmp_path), d)) for d in (DEVICE, "cpu"))
    for token in TOKENS[:8]:
        assert_same_bits(ours.feed([token]), cpu.feed([token]))
        if ours.length == 4:
            with pytest.raises(anybf16.Error, match=f"index {VOCABULARY} is out of range"):
                ours.feed([VOCABULARY])
