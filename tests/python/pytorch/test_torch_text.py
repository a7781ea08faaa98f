"""Prompts, beside those of transformers' `apply_chat_template`."""

import pytest
from anybf16.generate.text import Text
from small_tokenizers import byte_level, fill, sentencepiece

tf = pytest.importorskip("transformers")

SYSTEM, PROMPT = "Be 'brief' & <b>", ' Grüße  猫\n"to" <tool> a<|turn|> 12'
MESSAGES = [{"role": "system", "content": SYSTEM}, {"role": "user", "content": PROMPT}]
TEMPLATE = """{{ bos_token }}{% for message in messages %}
  {% if message.role != 'tool' %}
{{ turn_token }}{{ message.role }}
{{ message.content }}{{ eos_token }}
  {% endif %}
{% endfor %}
{% if add_generation_prompt %}<|turn|>assistant{% endif %}
"""
NAMED = {"bos_token": "<s>", "eos_token": "</s>"}
CONFIG = {"tokenizer_class": "PreTrainedTokenizerFast", "chat_template": TEMPLATE, **NAMED}
TOOL = {"content": "<tool>", "lstrip": True, "normalized": False, "special": False}


def assert_same_prompt(folder, **options):
    theirs = tf.AutoTokenizer.from_pretrained(folder)
    expected = theirs.apply_chat_template(
        MESSAGES, add_generation_prompt=True, return_dict=False, **options
    )
    assert Text(folder).chat(PROMPT, SYSTEM) == expected
    assert Text(folder).encode(PROMPT) == theirs.encode(PROMPT)


@pytest.mark.parametrize(
    "template",
    [
        "{{ tools is none }} {{ documents is none }} {{ tools is defined }} {{ pad_token is defined }}",
        "{{ messages | tojson }}",
        "{{ messages | tojson(true) }}{{ messages | tojson(indent=2, separators=[',', '='], sort_keys=true) }}",
        "{% set x = 1 %}{% generation %}\n{% set x = 2 %}{{ messages[0].content }}{% endgeneration %}\n{{ x }}",
        "{% for m in messages %}{%- generation -%} {{ loop.index }} {%- endgeneration %}{% break %}{% endfor %}",
        "{% set n = namespace(a=dict(b=1)) %}{{ n.a }}{{ strftime_now('%%') }}\r\n\n",
    ],
)  # fmt: skip
def test_what_a_template_can_use(tmp_path, template):
    config = CONFIG | {"chat_template": template}
    assert_same_prompt(
        fill(tmp_path, {"tokenizer.json": byte_level(), "tokenizer_config.json": config})
    )


@pytest.mark.parametrize("make", [byte_level, sentencepiece])
@pytest.mark.parametrize(
    ("config", "files"),
    [
        ({"chat_template": [{"name": "rag", "template": "a"}, {"name": "default", "template": TEMPLATE}]}, {}),
        ({"chat_template": {"rag": "a", "default": TEMPLATE}}, {}),
        ({"chat_template": "a"}, {"chat_template.jinja": TEMPLATE, "additional_chat_templates/rag.jinja": "b"}),
        ({}, {"chat_template.json": {"chat_template": "a"}}),
        ({"bos_token": {"__type": "AddedToken", "content": "<unk>"}, "eos_token": None}, {}),
        ({"turn_token": "<|turn|>"}, {}),
        ({"extra_special_tokens": {"turn_token": "<tool>"}}, {}),
        ({"extra_special_tokens": ["<tool>"]}, {}),
        ({"additional_special_tokens": ["<tool>"]}, {}),
        ({"added_tokens_decoder": {"999": TOOL}}, {}),
        ({}, {"special_tokens_map.json": {"bos_token": {"content": "<unk>"}, "eos_token": "<|turn|>"}}),
        ({"added_tokens_decoder": {}}, {"special_tokens_map.json": {"bos_token": "<unk>"}}),
        ({"split_special_tokens": True}, {}),
    ],
)  # fmt: skip
def test_each_way_to_save_templates_and_tokens(tmp_path, make, config, files):
    fill(tmp_path, {"tokenizer.json": make(), "tokenizer_config.json": CONFIG | config, **files})
    assert_same_prompt(tmp_path)


@pytest.mark.parametrize("name", ["chat_template.json", "processor_config.json"])
def test_a_template_that_only_a_processor_has(tmp_path, name):
    files = {"tokenizer_config.json": CONFIG | {"chat_template": None}, name: CONFIG}
    fill(tmp_path, {"tokenizer.json": byte_level(), **files})
    assert_same_prompt(tmp_path, chat_template=TEMPLATE)


@pytest.mark.parametrize("model_type", ["llama", "mistral", "phi3"])
@pytest.mark.parametrize("options", [{}, {"legacy": True}, {"add_prefix_space": False}])
def test_the_spaces_that_a_llama_tokenizer_adds(tmp_path, model_type, options):
    files = {
        "tokenizer.json": sentencepiece(),
        "tokenizer_config.json": CONFIG | {"tokenizer_class": "LlamaTokenizer", **options},
        "config.json": {"model_type": model_type},
    }
    assert_same_prompt(fill(tmp_path, files))


@pytest.mark.parametrize("kind", ["GPT2", "Qwen2", "Llama", "Gemma"])
def test_the_special_tokens_that_a_class_has_by_default(tmp_path, kind):
    tokenizer = byte_level() if kind in ("GPT2", "Qwen2") else sentencepiece()
    tokenizer.add_special_tokens(["<|endoftext|>", "<bos>", "<eos>", "<pad>"])
    template = "{{ bos_token }}{{ eos_token }}{{ unk_token }}{{ pad_token }}"
    config = {"tokenizer_class": f"{kind}Tokenizer", "chat_template": template}
    fill(tmp_path, {"tokenizer.json": tokenizer, "tokenizer_config.json": config})
    expected = tf.AutoTokenizer.from_pretrained(tmp_path).apply_chat_template(
        MESSAGES, tokenize=False
    )
    ours = Text(tmp_path)
    assert ours.tokenizer.decode(ours.chat(PROMPT), skip_special_tokens=False) == expected


@pytest.mark.parametrize("as_jinja", [True, False])
def test_a_folder_that_transformers_saved(tmp_path, as_jinja):
    tf.PreTrainedTokenizerFast(
        tokenizer_object=sentencepiece(),
        chat_template={"default": TEMPLATE, "tool_use": "a"},
        extra_special_tokens={"turn_token": "<tool>"},
        **NAMED,
    ).save_pretrained(tmp_path, save_jinja_files=as_jinja)
    assert_same_prompt(tmp_path)
