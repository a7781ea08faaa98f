"""The server through the `openai` package. The expected answers are LanguageModel's."""

import json
from concurrent.futures import ThreadPoolExecutor

import anybf16
import openai
import pydantic
import pytest
from openai.types import Completion
from openai.types.chat import ChatCompletion
from servers import chat_folder, metrics, serving

# The package warns of each use of /v1/completions.
pytestmark = pytest.mark.filterwarnings("ignore:deprecated")

HELLO = [{"role": "user", "content": "Grüß the cat 🐈"}]


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return anybf16.LanguageModel(chat_folder(tmp_path_factory.mktemp("model")), speculate=False)


@pytest.fixture(scope="module")
def url(model):
    with serving(model.folder, "--name=tiny") as url:
        yield url


@pytest.fixture
def client(url):
    with openai.OpenAI(base_url=f"{url}/v1", api_key="unused", max_retries=0) as client:
        yield client


def chat(client, messages=HELLO, **options):
    return client.chat.completions.create(
        **dict(model="tiny", messages=messages, max_tokens=20) | options
    )


def test_the_list_of_models(client):
    assert (
        [card.id for card in client.models.list()]
        == [client.models.retrieve("tiny").id]
        == ["tiny"]
    )
    with pytest.raises(openai.NotFoundError, match="only the model 'tiny'"):
        chat(client, model="another")


def test_a_chat_has_the_text_and_log_probabilities_of_the_library(client, model):
    options = dict(temperature=0.9, top_p=0.8, presence_penalty=0.5, frequency_penalty=0.25)
    reply = chat(
        client, n=3, seed=7, logprobs=True, top_logprobs=2, extra_body={"top_k": 40}, **options
    )
    ChatCompletion.model_validate(reply.to_dict())
    expected = [
        model.generate(HELLO, 20, seed=7 + i, logprobs=2, top_k=40, **options) for i in range(3)
    ]
    for choice, own in zip(reply.choices, expected, strict=True):
        assert (choice.message.content, choice.finish_reason) == (own.text, own.finish_reason)
        places = choice.logprobs.content
        assert [place.logprob for place in places] == own.logprobs
        assert [[x.logprob for x in p.top_logprobs] for p in places] == [
            list(t.values()) for t in own.top_logprobs
        ]
        assert (
            bytes(b for place in places for b in place.bytes).decode(errors="replace") == own.text
        )
    counts = len(expected[0].prompt_tokens), sum(len(own.tokens) for own in expected)
    assert (reply.usage.prompt_tokens, reply.usage.completion_tokens, reply.usage.total_tokens) == (
        *counts,
        sum(counts),
    )


def test_with_no_seed_each_answer_differs(client):
    assert chat(client).choices[0].message.content != chat(client).choices[0].message.content


def test_chunks_add_up_to_the_whole(client):
    options = dict(n=2, seed=-3, logprobs=True)
    whole = chat(client, **options)
    *chunks, last = chat(client, stream=True, stream_options={"include_usage": True}, **options)
    assert (last.choices, last.usage, last.system_fingerprint) == (
        [],
        whole.usage,
        whole.system_fingerprint,
    )
    for choice in whole.choices:
        own = [x for chunk in chunks for x in chunk.choices if x.index == choice.index]
        assert "".join(x.delta.content for x in own) == choice.message.content
        assert [place for x in own for place in x.logprobs.content] == choice.logprobs.content
        assert own[0].delta.role == "assistant"
        assert [x.finish_reason for x in own] == [None] * (len(own) - 1) + [choice.finish_reason]


def test_a_stop_string(client):
    text = chat(client, seed=1).choices[0].message.content
    choice = chat(client, seed=1, stop=["never", text[5:8]]).choices[0]
    assert (choice.message.content, choice.finish_reason) == (text[: text.index(text[5:8])], "stop")


def test_messages_as_clients_really_send_them(client, model):
    first = chat(client, temperature=0).choices[0].message
    parts = [{"type": "text", "text": "a"}, {"type": "text", "text": "b"}]
    messages = [
        {"role": "developer", "content": "c"},
        first.model_dump(),
        {"role": "user", "content": parts},
    ]
    idle = dict(tools=[], logit_bias={}, store=False, user="me", seed=None)
    plain = [
        {"role": r, "content": c}
        for r, c in [("system", "c"), ("assistant", first.content), ("user", "a\nb")]
    ]
    assert (
        chat(client, messages, temperature=0, **idle).choices[0].message.content
        == model.generate(plain, 20).text
    )


def test_completions_of_texts_and_of_tokens(client, model):
    texts = ["the cat", "é"]
    tokens = [model.text.encode(text) for text in texts]
    expected = [model.generate(own, 16, 1, seed=5 + i).text for own in tokens for i in range(2)]
    for prompt, count in [(texts, 4), (tokens, 4), (texts[0], 2), (tokens[0], 2)]:
        reply = client.completions.create(model="tiny", prompt=prompt, n=2, seed=5)
        Completion.model_validate(reply.to_dict())
        assert [choice.text for choice in reply.choices] == expected[:count]


@pytest.mark.parametrize("count", [0, 3])
def test_echo_scores_the_prompt(client, model, count):
    prompt = "the cat é sat"
    options = dict(model="tiny", prompt=prompt, max_tokens=count, temperature=0, echo=True)
    own = model.generate(model.text.encode(prompt), count, logprobs=1, score_prompt=True)
    (choice,) = client.completions.create(logprobs=1, **options).choices
    assert choice.text == prompt + own.text == client.completions.create(**options).choices[0].text
    assert choice.logprobs.token_logprobs == [None, *own.prompt_logprobs, *own.logprobs]
    assert choice.logprobs.tokens[:6] == ["the", " cat", " ", "bytes:\\xc3", "bytes:\\xa9", " sat"]
    assert choice.logprobs.text_offset[:6] == [0, 3, 7, 8, 9, 9]
    chunks = [
        chunk.choices[0] for chunk in client.completions.create(logprobs=1, stream=True, **options)
    ]
    assert "".join(chunk.text for chunk in chunks) == choice.text
    assert [
        x for chunk in chunks for x in chunk.logprobs.text_offset
    ] == choice.logprobs.text_offset


class Pet(pydantic.BaseModel):
    name: str = pydantic.Field(max_length=5)
    legs: int = pydantic.Field(ge=0, le=8)
    is_tame: bool


def test_answers_keep_to_a_schema(client):
    reply = client.chat.completions.parse(
        model="tiny", messages=HELLO, response_format=Pet, n=6, seed=0
    )
    assert all(
        isinstance(c.message.parsed, Pet) and c.finish_reason == "stop" for c in reply.choices
    )
    reply = chat(client, response_format={"type": "json_object"}, max_tokens=600, n=8, seed=0)
    ended = [c.message.content for c in reply.choices if c.finish_reason == "stop"]
    assert ended and all(isinstance(json.loads(text), dict) for text in ended)


def test_concurrent_requests_get_their_own_answers(client, model, url):
    before = metrics(url)["anybf16_generated_tokens_total"]
    prompts = [[{"role": "user", "content": "cat " * n}] for n in range(24)]
    with ThreadPoolExecutor(12) as pool:
        replies = list(pool.map(lambda messages: chat(client, messages, seed=2), prompts))
    assert [r.choices[0].message.content for r in replies] == [
        model.generate(p, 20, 1, seed=2).text for p in prompts
    ]
    assert metrics(url)["anybf16_generated_tokens_total"] - before == sum(
        r.usage.completion_tokens for r in replies
    )


def schema(definition):
    return {
        "response_format": {
            "type": "json_schema",
            "json_schema": {"name": "x", "schema": definition},
        }
    }


@pytest.mark.parametrize(
    ("options", "param", "message"),
    [
        ({"logit_bias": {"5": 1}}, "logit_bias", "not supported"),
        ({"tools": [{"type": "function", "function": {"name": "f"}}]}, "tools", "not supported"),
        ({"reasoning_effort": "low"}, "reasoning_effort", "not supported"),
        ({"extra_body": {"temprature": 1}}, "temprature", "not supported"),
        ({"temperature": 3}, "temperature", "less than or equal to 2"),
        ({"temperature": "1"}, "temperature", "number"),
        ({"n": 0}, "n", "greater than or equal to 1"),
        ({"stop": [""]}, "stop.0", "at least 1 character"),
        ({"max_tokens": 0}, None, "max_tokens must be at least 1"),
        ({"max_completion_tokens": 5}, None, "differ"),
        ({"top_logprobs": 2}, None, "needs logprobs"),
        ({"messages": []}, "messages", "at least 1 item"),
        ({"messages": [{"role": "tool", "content": "x"}]}, "messages.0.role", "'user'"),
        (
            {"messages": [{"role": "user", "content": [{"type": "image_url"}]}]},
            "messages.0.content.0.type",
            "'text'",
        ),
        (
            {"messages": [{"role": "user", "content": "x" * 60_000}]},
            None,
            "context length is 60000",
        ),
        (schema({"type": "thing"}), "response_format", "thing"),
        (schema({"type": "array", "uniqueItems": True}), "response_format", "uniqueItems"),
        (
            schema({"type": "array", "items": {"const": 1}, "minItems": 30_000}),
            "response_format",
            "schema",
        ),
    ],
)
def test_what_cannot_be_done_gets_a_400_that_names_it(client, options, param, message):
    with pytest.raises(openai.BadRequestError, match=message) as caught:
        chat(client, **options)
    assert (caught.value.param, caught.value.type) == (param, "invalid_request_error")


@pytest.mark.parametrize(
    "options", [{"prompt": [999]}, {"prompt": ""}, {"prompt": []}, {"suffix": "x"}, {"best_of": 2}]
)
def test_so_does_a_completion(client, options):
    with pytest.raises(openai.BadRequestError):
        client.completions.create(**{"model": "tiny", "prompt": "x", "stream": True} | options)
