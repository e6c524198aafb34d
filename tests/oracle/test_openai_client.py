"""`assay serve` on the real model, through the official openai client."""

import re
import struct
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor

import openai
import pytest
from transformers import AutoTokenizer

QUESTION = [{"role": "user", "content": "What is the capital of France?"}]
PROMPT = "The three primary colours are"
IDS = {"return_token_ids": True}


@pytest.fixture(scope="module")
def base_url(build_dir, real_model, tmp_path_factory):
    log = tmp_path_factory.mktemp("server") / "log"
    command = [build_dir / "assay", "serve", "--model_dir", real_model]
    with log.open("w") as stderr:
        server = subprocess.Popen([*command, "--quant_type", "q8", "--port", "0"], stderr=stderr)
    try:
        deadline = time.monotonic() + 120
        while not (found := re.search(r"listening on (http://\S+)\n", log.read_text())):
            assert server.poll() is None and time.monotonic() < deadline, log.read_text()
            time.sleep(0.05)
        yield f"{found[1]}/v1"
        server.terminate()
        assert server.wait(timeout=30) == 0
        assert "France" not in log.read_text()
    finally:
        server.kill()


@pytest.fixture(scope="module")
def model(real_model):
    return str(real_model)


@pytest.fixture(scope="module")
def tokenizer(real_model):
    return AutoTokenizer.from_pretrained(real_model)


@pytest.fixture(scope="module")
def client(base_url):
    return openai.OpenAI(
        base_url=base_url, api_key="unused", max_retries=0, _strict_response_validation=True
    )


@pytest.fixture(scope="module")
def lenient_client(base_url):
    """The package's completion types lack two nulls that the protocol has: `finish_reason` in a
    chunk before the last, and the log-probability of an echoed prompt's first token."""
    return openai.OpenAI(base_url=base_url, api_key="unused", max_retries=0)


def test_lists_the_model(client, model):
    assert [entry.id for entry in client.models.list()] == [model]
    assert client.models.retrieve(model).id == model


def test_chat_answers_from_the_prompt_that_transformers_builds(client, model, tokenizer):
    reply = client.chat.completions.create(
        model=model, messages=QUESTION, temperature=0, max_completion_tokens=64, extra_body=IDS
    )
    choice = reply.choices[0]
    assert "Paris" in choice.message.content
    assert choice.finish_reason == "stop"
    expected = tokenizer.apply_chat_template(QUESTION, add_generation_prompt=True)["input_ids"]
    assert reply.prompt_token_ids == expected
    assert choice.message.content == tokenizer.decode(choice.token_ids, skip_special_tokens=True)
    assert reply.usage.prompt_tokens == len(expected)
    assert reply.usage.completion_tokens == len(choice.token_ids)


def test_a_reply_can_be_sent_back_as_history(client, model, tokenizer):
    first = client.chat.completions.create(model=model, messages=QUESTION, max_tokens=4)
    reply = first.choices[0].message
    sent = [
        {"role": "developer", "content": [{"type": "text", "text": "Be brief."}]},
        *QUESTION,
        reply.model_dump(),
        *QUESTION,
    ]
    meant = [
        {"role": "system", "content": "Be brief."},
        *QUESTION,
        {"role": "assistant", "content": reply.content},
        *QUESTION,
    ]
    second = client.chat.completions.create(
        model=model, messages=sent, max_tokens=1, extra_body=IDS
    )
    expected = tokenizer.apply_chat_template(meant, add_generation_prompt=True)["input_ids"]
    assert second.prompt_token_ids == expected


def test_a_streamed_chat_adds_up_to_the_whole_one(client, model):
    request = dict(
        model=model, messages=QUESTION, n=2, seed=7, max_tokens=12, logprobs=True, top_logprobs=3
    )
    whole = client.chat.completions.create(**request)
    chunks = list(
        client.chat.completions.create(
            **request, stream=True, stream_options={"include_usage": True}
        )
    )
    assert chunks[-1].choices == []
    assert chunks[-1].usage.total_tokens == whole.usage.total_tokens
    for choice in whole.choices:
        parts = [part for chunk in chunks for part in chunk.choices if part.index == choice.index]
        assert parts[0].delta.role == "assistant"
        assert parts[-1].finish_reason == choice.finish_reason
        assert "".join(part.delta.content for part in parts) == choice.message.content
        assert [t for part in parts[1:] for t in part.logprobs.content] == choice.logprobs.content
        assert all(len(token.top_logprobs) == 3 for token in choice.logprobs.content)


def test_the_clients_own_accumulator_rebuilds_a_stream(client, model):
    # The client refuses a reply that is cut off, and whether the model ends here is a near tie.
    request = dict(model=model, messages=QUESTION, temperature=0, stop=".", logprobs=True)
    with client.chat.completions.stream(**request, n=2) as stream:
        choices = stream.get_final_completion().choices
    whole = client.chat.completions.create(**request).choices[0]
    assert len(choices) == 2
    for rebuilt in choices:
        assert rebuilt.message.content == whole.message.content
        assert rebuilt.logprobs.content == whole.logprobs.content


def test_every_form_of_prompt_gives_the_same_text(client, model, tokenizer):
    ids = tokenizer.encode(PROMPT)
    replies = [
        client.completions.create(model=model, prompt=prompt, temperature=0)
        for prompt in (PROMPT, ids, [PROMPT, PROMPT], [ids, ids])
    ]
    assert [len(reply.choices) for reply in replies] == [1, 1, 2, 2]
    assert len({choice.text for reply in replies for choice in reply.choices}) == 1
    assert replies[0].usage.completion_tokens == 16


def test_a_streamed_completion_stops_where_the_whole_one_does(client, lenient_client, model):
    request = dict(model=model, prompt=PROMPT, temperature=0, max_tokens=48)
    free = client.completions.create(**request).choices[0].text
    whole = client.completions.create(**request, stop=".").choices[0]
    assert (whole.text, whole.finish_reason) == (free[: free.index(".")], "stop")
    chunks = list(lenient_client.completions.create(**request, stop=["."], stream=True))
    assert "".join(chunk.choices[0].text for chunk in chunks) == whole.text
    assert [chunk.choices[0].finish_reason for chunk in chunks[-2:]] == [None, "stop"]


def test_a_stream_with_speculation_adds_up_to_the_whole(lenient_client, model):
    prompt = "Zoë poured the crème anglaise over the warm plum tart. " * 4
    request = dict(model=model, prompt=prompt.strip(), temperature=0, max_tokens=40, logprobs=2)
    whole = lenient_client.completions.create(**request).choices[0]
    stream = lenient_client.completions.create(**request, stream=True)
    parts = [chunk.choices[0] for chunk in stream]
    assert max(len(part.logprobs.tokens) for part in parts) > 1
    assert "".join(part.text for part in parts) == whole.text
    for key, expected in whole.logprobs:
        assert [item for part in parts for item in getattr(part.logprobs, key)] == expected


def test_echo_scores_a_text_with_the_bits_that_generated_it(client, lenient_client, model):
    request = dict(model=model, temperature=0, logprobs=1, extra_body=IDS)
    made = client.completions.create(**request, prompt=PROMPT, max_tokens=8).choices[0]
    ids = made.prompt_token_ids + made.token_ids
    scored = lenient_client.completions.create(**request, prompt=[ids], max_tokens=0, echo=True)
    logprobs = scored.choices[0].logprobs
    assert scored.choices[0].text == PROMPT + made.text
    assert logprobs.token_logprobs[0] is None
    assert logprobs.token_logprobs[-8:] == made.logprobs.token_logprobs
    assert logprobs.top_logprobs[-8:] == made.logprobs.top_logprobs
    for value in made.logprobs.token_logprobs:
        assert struct.unpack("f", struct.pack("f", value)) == (value,)


def test_text_offsets_are_those_of_transformers(lenient_client, model, tokenizer):
    text = "<|im_start|>naïve 你好 🦜 café\n\n  done"
    reply = lenient_client.completions.create(
        model=model, prompt=text, max_tokens=0, echo=True, logprobs=0
    )
    spans = tokenizer(text, return_offsets_mapping=True)["offset_mapping"]
    assert reply.choices[0].text == text
    assert reply.choices[0].logprobs.text_offset == [start for start, _ in spans]


def test_log_probabilities_do_not_depend_on_load(client, model):
    def complete(prompt):
        return client.completions.create(
            model=model, prompt=prompt, temperature=0, max_tokens=24, logprobs=5
        )

    prompt = "Rain fell on the harbour all night, and the boats stayed in. " * 8 + "At dawn"
    unrelated = [f"Story {i}:" + " and then" * (11 * i) for i in range(7)]
    alone = complete(prompt)
    again = complete(prompt)
    with ThreadPoolExecutor(8) as pool:
        copies = list(pool.map(complete, [prompt] * 8))
        mixed = list(pool.map(complete, [*unrelated[:4], prompt, *unrelated[4:]]))
    assert alone.usage.prompt_tokens_details.cached_tokens == 0
    assert again.usage.prompt_tokens_details.cached_tokens > 0
    for reply in (again, *copies, mixed[4]):
        assert reply.choices == alone.choices


def test_every_answer_is_the_same_at_concurrency_1_and_8(client, model):
    def ask(i):
        messages = [{"role": "user", "content": f"What is {i} times {i * i}?"}]
        return client.chat.completions.create(
            model=model, messages=messages, seed=i, max_tokens=4, logprobs=True
        ).choices

    with ThreadPoolExecutor(8) as pool:
        together = list(pool.map(ask, range(200)))
    assert together == [ask(i) for i in range(200)]


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("logit_bias", {"1": 5}),
        ("response_format", {"type": "json_object"}),
        ("tools", [{"type": "function", "function": {"name": "f"}}]),
        ("n", 0),
    ],
)
def test_a_refusal_names_the_parameter(client, model, name, value):
    with pytest.raises(openai.BadRequestError) as refusal:
        client.chat.completions.create(model=model, messages=QUESTION, stream=True, **{name: value})
    assert refusal.value.param == name


def test_a_prompt_past_the_context_is_refused(client, model):
    with pytest.raises(openai.BadRequestError, match="8192"):
        client.completions.create(model=model, prompt="word " * 9000)


def test_a_body_past_the_limit_is_refused(client, model):
    with pytest.raises(openai.APIStatusError) as refusal:
        client.completions.create(model=model, prompt="x" * (17 << 20))
    assert refusal.value.status_code == 413


def test_another_model_is_not_found(client, model):
    with pytest.raises(openai.NotFoundError) as refusal:
        client.completions.create(model="other", prompt=PROMPT)
    assert refusal.value.code == "model_not_found"
    assert model in refusal.value.body["message"]
