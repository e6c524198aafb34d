"""The sampler draws from the distribution that transformers' generate() samples."""

import json
import subprocess

import pytest
import torch
from transformers import LlamaConfig, LlamaForCausalLM

DRAWS = 50_000
OFF = {"temperature": 1.0, "top_k": 0, "top_p": 1.0, "min_p": 0.0, "repetition_penalty": 1.0}


@pytest.fixture(scope="module")
def model():
    torch.manual_seed(0)
    config = LlamaConfig(
        vocab_size=600,
        hidden_size=16,
        intermediate_size=16,
        num_hidden_layers=1,
        num_attention_heads=2,
        initializer_range=0.5,
    )
    return LlamaForCausalLM(config).eval()


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"temperature": 0.7, "top_p": 0.8},
        {"top_k": 20, "top_p": 0.7},
        {"top_p": 0.6, "min_p": 0.1},
        {"temperature": 2.0, "min_p": 0.3},
        {"temperature": 1.3, "top_k": 50, "top_p": 0.9, "min_p": 0.05, "repetition_penalty": 1.4},
    ],
    ids=str,
)
def test_distribution(build_dir, model, settings):
    settings = OFF | settings
    prompt = list(range(3, 600, 3))
    output = model.generate(
        torch.tensor([prompt]),
        max_new_tokens=1,
        do_sample=True,
        output_logits=True,
        output_scores=True,
        return_dict_in_generate=True,
        **settings,
    )
    case = {"logits": output.logits[0][0].tolist(), "prompt": prompt, "draws": DRAWS, **settings}
    printed = subprocess.check_output(
        [build_dir / "sampler_probe"], input=json.dumps(case).encode()
    )

    counts = torch.tensor(json.loads(printed))
    expected = DRAWS * output.scores[0][0].double().softmax(-1)
    assert (expected > 0).sum() > 1
    assert counts[expected == 0].sum() == 0
    # Five standard deviations, and room for the long tail of the rarest tokens' counts.
    assert ((counts - expected).abs() <= 5 * expected.sqrt() + 3).all()
