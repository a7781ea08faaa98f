"""Many clients for a long time. `make test-soak` runs it for ten minutes."""

import asyncio
import json
import os
import random
import time

import anybf16
import openai
from servers import chat_folder, metrics, serving, wait_for

SECONDS = float(os.environ.get("ANYBF16_SOAK_SECONDS", 4))
CLIENTS = 64
BAD = [{"temperature": -1}, {"logit_bias": {"1": 1}}, {"messages": []}, {"model": "another"}]


async def be_a_client(url, client, r, cases, end, counts):
    while time.monotonic() < end:
        request, expected = r.choice(cases)
        kind = r.choice(["whole", "whole", "streamed", "streamed", "leaves", "leaves early", "bad"])
        if kind == "whole":
            assert (await client.chat.completions.create(**request)).choices[
                0
            ].message.content == expected
        elif kind == "streamed":
            stream = await client.chat.completions.create(stream=True, **request)
            assert "".join([chunk.choices[0].delta.content async for chunk in stream]) == expected
        elif kind == "leaves":
            async with await client.chat.completions.create(
                stream=True, **request | {"max_tokens": None}
            ) as stream:
                await anext(stream)
        elif kind == "leaves early":
            body = json.dumps(request | {"max_tokens": None})
            head = f"POST /v1/chat/completions HTTP/1.1\r\nHost: localhost\r\nContent-Type: application/json\r\nContent-Length: {len(body)}\r\n\r\n"
            _, writer = await asyncio.open_connection(*url.removeprefix("http://").split(":"))
            writer.write((head + body[: r.choice([len(body), 9])]).encode())
            await asyncio.sleep(r.random() / 20)
            writer.close()
        else:
            (error,) = await asyncio.gather(
                client.chat.completions.create(**request | r.choice(BAD)), return_exceptions=True
            )
            assert isinstance(error, openai.BadRequestError | openai.NotFoundError)
        counts[kind] = counts.get(kind, 0) + 1


async def crowd(url, cases, seconds, counts):
    end = time.monotonic() + seconds
    async with openai.AsyncOpenAI(
        base_url=f"{url}/v1", api_key="unused", max_retries=0, timeout=120
    ) as client:
        await asyncio.gather(
            *(
                be_a_client(url, client, random.Random(i), cases, end, counts)
                for i in range(CLIENTS)
            )
        )


def test_no_good_request_is_lost_and_memory_stays_flat(tmp_path):
    source = os.environ.get("ANYBF16_SOAK_MODEL") or chat_folder(tmp_path)
    model, r, cases = anybf16.LanguageModel(source, speculate=False), random.Random(0), []
    for seed in range(40):
        messages = [{"role": "user", "content": "the cat sat " * r.randint(1, 12) + str(seed)}]
        options = dict(max_tokens=r.randint(1, 30), seed=seed, temperature=r.choice([0, 1]))
        cases.append(
            (
                dict(model="m", messages=messages, **options),
                model.generate(messages, **options).text,
            )
        )
    del model

    counts, memory = {}, []
    with serving(source, "--name=m") as url:
        for _ in range(4):
            asyncio.run(crowd(url, cases, SECONDS / 4, counts))
            wait_for(url, running=0, waiting=0)
            memory.append(metrics(url)["process_resident_memory_bytes"] / 1e6)
    print(counts, "MB after each quarter:", memory)
    assert memory[-1] <= 1.05 * max(memory[:2]) + 10
