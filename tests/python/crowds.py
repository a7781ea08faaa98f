"""The property that an answer depends only on its question, whatever else the model is doing."""

import random
from concurrent.futures import ThreadPoolExecutor

import anybf16
from support import DEVICE

LOW_TOKEN, HIGH_TOKEN = 3, 60


def draw_requests(r, count, longest):
    """Prompts that share starts of all lengths, and that repeat themselves."""
    stem = [r.randrange(LOW_TOKEN, HIGH_TOKEN) for _ in range(longest)]
    requests = []
    for _ in range(count):
        start = r.choice([stem, *(prompt for prompt, _ in requests)])
        phrase = [r.randrange(LOW_TOKEN, HIGH_TOKEN) for _ in range(r.randint(1, 6))]
        prompt = start[: r.choice([r.randint(1, len(start)), len(start)])] + phrase * r.randint(
            0, 3
        )
        options = dict(max_tokens=r.randint(1, 45), seed=r.randrange(3), logprobs=r.randint(0, 2))
        options |= r.choice([{}, dict(temperature=0.7), dict(temperature=1.2, top_p=0.8, top_k=9)])
        options |= r.choice([{}, {}, dict(repetition_penalty=1.2, frequency_penalty=0.3)])
        requests.append((prompt, options | dict(score_prompt=r.random() < 0.15)))
    return requests


def facts(answer, count=None):
    return answer.tokens[:count], answer.logprobs[:count], answer.top_logprobs[:count]


def interleaved(model, requests, r):
    """Streams arrive, advance and are dropped in a random order. Returns the answers so far."""
    waiting = [model.stream(prompt, **options) for prompt, options in requests]
    answers, running = [stream.answer for stream in waiting], []
    r.shuffle(waiting)
    while waiting or running:
        if waiting and r.random() < 0.3:
            running.append(waiting.pop())
        for stream in running:
            if r.random() < 0.7:
                stream.poll()
            if r.random() < 0.01:
                stream.close()
        running = [stream for stream in running if not stream.has_ended]
        model.scheduler.step()
    return answers


def assert_a_crowd_changes_no_answer(folder, seed, longest=300, weights="bf16"):
    """Returns the counts of the scheduler that had the crowd."""
    r = random.Random(seed)
    requests = draw_requests(r, 10, longest)
    alone = anybf16.LanguageModel(folder, threads=1, weights=weights, speculate=False, kept_texts=0)
    expected = [alone.generate(prompt, **options) for prompt, options in requests]
    assert (alone.scheduler.counts.reused_tokens, alone.scheduler.counts.guessed_tokens) == (0, 0)

    # The memory of one long text, so that others lose their caches, or enough for all.
    alone.generate([LOW_TOKEN] * (longest + 256), 1)
    model = anybf16.LanguageModel(
        folder,
        DEVICE,
        reproducible=True,
        weights=weights,
        speculate=["always", True, "always"][seed % 3],
        max_texts=r.choice([3, 32]),
        cache_memory=alone.scheduler.counts.cache_bytes if seed % 2 else None,
    )
    for answer, own in zip(interleaved(model, requests, r), expected, strict=True):
        assert (
            answer == own
            if answer.finish_reason
            else facts(answer) == facts(own, len(answer.tokens))
        )
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(lambda x: model.generate(x[0], **x[1]), requests)) == expected
    assert [model.generate(prompt, **options) for prompt, options in requests] == expected

    # Conversations go on from where they were.
    prompts = [answer.prompt_tokens + answer.tokens + [LOW_TOKEN] for answer in expected]
    options = requests[0][1]
    assert model.generate_batch(prompts, **options) == [
        alone.generate(p, **options) for p in prompts
    ]
    return model.scheduler.counts
