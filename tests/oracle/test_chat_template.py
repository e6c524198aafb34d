"""Prompts rendered by assay equal those of transformers, and what one refuses the other does."""

import json
import random
import subprocess
import sys
import unicodedata
from pathlib import Path

import pytest
from tokenizers import Tokenizer, models
from transformers import AutoTokenizer, PreTrainedTokenizerFast
from transformers.utils.chat_template_utils import render_jinja_template

TEMPLATES = Path(__file__).with_name("templates")
ODD_TEXT = ' \u3000Grüße, 世界 👩‍🔬\t"it\'s" <b>&\\ \x00\x1f\x7f\xa0\r\n{{ x }}\n'
TOOLS = [
    {
        "type": "function",
        "function": {
            "name": "forecast",
            "description": "Weather in °C, <today>'s too",
            "parameters": {
                "type": "object",
                "properties": {
                    "city": {"type": "string", "description": "Where", "enum": ["Köln", "京都"]},
                    "days": {"type": "array", "description": "When", "items": {"type": "integer"}},
                    "margin": {"type": "number", "description": "Error", "default": 1e-7},
                },
                "required": ["city"],
            },
        },
    }
]
CALL = {
    "id": "abcdefghi",
    "type": "function",
    "function": {"name": "forecast", "arguments": {"city": "Köln", "days": [1, 2], "raw": True}},
}
CHATS = [
    [{"role": "user", "content": "Hello"}],
    [{"role": "system", "content": "Be brief."}, {"role": "user", "content": ODD_TEXT}],
    [
        {"role": "user", "content": "1 + 1?"},
        {"role": "assistant", "content": "<think>\nAdd.\n</think>\n\n2"},
        {"role": "user", "content": ""},
        {"role": "assistant", "content": "<think>\nNothing.\n</think>\n\nYes?"},
    ],
    [
        {"role": "user", "content": "Rain?"},
        {"role": "assistant", "content": "", "tool_calls": [CALL]},
        {"role": "tool", "tool_call_id": "abcdefghi", "name": "forecast", "content": '{"mm": 3}'},
        {"role": "assistant", "content": "Some."},
        {"role": "user", "content": "Thanks"},
    ],
]
VARIABLES = {
    "text": ODD_TEXT,
    "word": "añb世c",
    "numbers": [3, 1, 2],
    "people": [{"name": "b", "age": 2}, {"name": "A", "age": 2, "pet": {"kind": "cat"}}],
    "schema": {"type": "array", "items": {"type": "string"}, "pop": 1},
    "data": {"b": [1, 2.0, None, True, {}, []], "a": {"é": 2**64 - 1, "": -(2**63)}},
    "floats": [0.1, -0.0, 1e15, 1e16, 1e-4, 1e-5, 1.5e300, 123456789.125],
}


def cases(name):
    """One template a line, with ⏎ for a line break."""
    lines = (TEMPLATES / name).read_text(encoding="utf-8").splitlines()
    return [line.replace("⏎", "\n") for line in lines if line]


@pytest.fixture(scope="module")
def render(build_dir):
    command = [build_dir / "chat_template_probe"]
    pipe = subprocess.PIPE
    with subprocess.Popen(command, stdin=pipe, stdout=pipe, encoding="utf-8") as probe:

        def ask(folder, messages, add_generation_prompt=False, **variables):
            request = {
                "folder": str(folder),
                "messages": messages,
                "add_generation_prompt": add_generation_prompt,
                "variables": variables,
            }
            print(json.dumps(request), file=probe.stdin, flush=True)
            return json.loads(probe.stdout.readline())

        yield ask


@pytest.fixture
def both(render, tmp_path):
    """Renders a template with assay, then with transformers; None stands for a refusal."""

    def run(source, **variables):
        (tmp_path / "chat_template.jinja").write_bytes(source.encode())
        ours = render(tmp_path, CHATS[2], **variables).get("prompt")
        try:
            return ours, render_jinja_template([CHATS[2]], chat_template=source, **variables)[0][0]
        except Exception:
            return ours, None

    return run


def assert_same_prompts(render, folder, tokenizer):
    for chat in CHATS:
        for variables in ({}, {"tools": TOOLS}, {"enable_thinking": False, "eos_token": "."}):
            for prompt in (False, True):
                expected = tokenizer.apply_chat_template(
                    chat, add_generation_prompt=prompt, tokenize=False, **variables
                )
                assert render(folder, chat, prompt, **variables) == {"prompt": expected}


def test_real_model(render, real_model):
    assert_same_prompts(render, real_model, AutoTokenizer.from_pretrained(real_model))


TOKENS = "{{ bos_token }}|{{ eos_token }}|{{ pad_token is defined }}|{{ image_token }}|{{ tools }}"
NAMED = [{"name": "tool_use", "template": "tools"}, {"name": "default", "template": TOKENS}]
ADDED = {"__type": "AddedToken", "content": "<s>"}
FOLDERS = {
    "whole template": {
        "chat_template.jinja": (TEMPLATES / "assistant.jinja").read_text(encoding="utf-8"),
        "tokenizer_config.json": {"bos_token": "<s>", "eos_token": "</s>"},
    },
    "forms of tokens": {
        "tokenizer_config.json": {
            "chat_template": TOKENS,
            "bos_token": ADDED,
            "pad_token": None,
            "extra_special_tokens": {"image_token": "<image>"},
        }
    },
    "older map of tokens": {
        "tokenizer_config.json": {"chat_template": TOKENS, "bos_token": "a", "image_token": "i"},
        "special_tokens_map.json": {"bos_token": {"content": "b"}, "eos_token": "e"},
    },
    "extra tokens in both files": {
        "tokenizer_config.json": {
            "chat_template": TOKENS,
            "extra_special_tokens": {"image_token": "i"},
        },
        "special_tokens_map.json": {
            "image_token": "j",
            "extra_special_tokens": {"audio_token": "a"},
        },
    },
    "older map is ignored": {
        "tokenizer_config.json": {"chat_template": TOKENS, "added_tokens_decoder": {}},
        "special_tokens_map.json": {"bos_token": "b"},
    },
    "named templates": {"tokenizer_config.json": {"chat_template": NAMED}},
    "file wins": {"tokenizer_config.json": {"chat_template": NAMED}, "chat_template.jinja": "x\n"},
    "named files": {"chat_template.jinja": "x", "additional_chat_templates/tool_use.jinja": "y"},
}


@pytest.mark.parametrize("name", FOLDERS)
def test_folder(render, tmp_path, name):
    Tokenizer(models.BPE()).save(str(tmp_path / "tokenizer.json"))
    for file, contents in FOLDERS[name].items():
        (tmp_path / file).parent.mkdir(exist_ok=True)
        text = contents if isinstance(contents, str) else json.dumps(contents)
        (tmp_path / file).write_text(text, encoding="utf-8")
    assert_same_prompts(render, tmp_path, PreTrainedTokenizerFast.from_pretrained(tmp_path))


@pytest.mark.parametrize("source", cases("rendered.txt"))
def test_rendered_alike(both, source):
    ours, theirs = both(source, **VARIABLES)
    assert theirs is not None
    assert ours == theirs


@pytest.mark.parametrize("source", cases("refused.txt"))
def test_refused_by_both(both, source):
    assert both(source, **VARIABLES) == (None, None)


def test_white_space_around_tags(both):
    rng = random.Random(1)

    def space():
        return "".join(
            rng.choices([" ", "\t", "\n", "\r\n", "\r", "\xa0", "x"], k=rng.randrange(4))
        )

    def tag():
        start, end = rng.choice([("{% set a = 1", "%}"), ("{# c", "#}"), ("{{ 1", "}}")])
        left, right = rng.choice(["", "-", "+"]), rng.choice(["", "-", "+"][: 3 - (end == "}}")])
        return f"{start[:2]}{left}{start[2:]} {right}{end}"

    for _ in range(300):
        source = "".join(space() + tag() for _ in range(4)) + space()
        ours, theirs = both(source)
        assert theirs is not None
        assert ours == theirs, repr(source)


def test_every_slice(both):
    bounds = [None, *range(-7, 8)]
    source = (
        "{% for a in bounds %}{% for b in bounds %}{% for c in bounds if c != 0 %}"
        "{{ word[a:b:c] }}{{ numbers[a:b:c] }}{{ ''[a:b:c] }}{% endfor %}{% endfor %}{% endfor %}"
    )
    ours, theirs = both(source, bounds=bounds, **VARIABLES)
    assert theirs is not None
    assert ours == theirs


def test_every_character(both):
    characters = map(chr, range(sys.maxunicode + 1))
    known = [c for c in characters if unicodedata.category(c) not in ("Cn", "Co", "Cs")]
    # Unicode 16 and 17 gave these letters capitals, which an older Python does not know.
    text = "".join(c for c in known if c not in "ƛɤꟓꟕ")
    for expression in (
        "[t]",
        "t|tojson(true)",
        "t|upper",
        "t|lower",
        "t.split()",
        "t.splitlines()",
    ):
        ours, theirs = both("{{ " + expression + " }}", t=text)
        assert next((pair for pair in zip(ours, theirs, strict=True) if len(set(pair)) > 1), 0) == 0
