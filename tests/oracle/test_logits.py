"""assay's logits against transformers' in float32."""

import json
from pathlib import Path

import pytest
import torch
import transformers

LLAMA3_ROPE = {
    "rope_type": "llama3",
    "rope_theta": 500000.0,
    "factor": 8.0,
    "low_freq_factor": 1.0,
    "high_freq_factor": 4.0,
    "original_max_position_embeddings": 128,
}
FAMILIES = {
    "llama": ("llama", {}),
    "llama-biased": ("llama", {"attention_bias": True, "mlp_bias": True, "head_dim": 40}),
    "llama3": ("llama", {"rope_parameters": LLAMA3_ROPE, "tie_word_embeddings": True}),
    "llama-linear": ("llama", {"rope_parameters": {"rope_type": "linear", "factor": 4.0}}),
    "qwen2": ("qwen2", {"tie_word_embeddings": True, "rope_theta": 1e6}),
    "qwen3": ("qwen3", {"head_dim": 128}),
}
TOKENS = torch.randint(301, (300,), generator=torch.Generator().manual_seed(1)).tolist()


def load(folder, dtype=torch.float32):
    return transformers.AutoModelForCausalLM.from_pretrained(folder, dtype=dtype)


@torch.no_grad()
def logits_of(model, tokens):
    return model(torch.tensor([tokens])).logits[0]


def mean_kl(expected, actual):
    p, q = expected.double().log_softmax(-1), actual.double().log_softmax(-1)
    return (p.exp() * (p - q)).sum(-1).mean().item()


@torch.no_grad()
def save_random_model(folder, family, dtype):
    model_type, settings = FAMILIES[family]
    config = transformers.AutoConfig.for_model(
        model_type,
        vocab_size=301,
        hidden_size=120,
        intermediate_size=200,
        num_hidden_layers=3,
        num_attention_heads=6,
        num_key_value_heads=2,
        max_position_embeddings=1024,
        **settings,
    )
    torch.manual_seed(0)
    model = transformers.AutoModelForCausalLM.from_config(config)
    for name, parameter in model.named_parameters():
        is_gain = "norm" in name
        parameter.normal_(mean=float(is_gain), std=0.3 if is_gain else 0.12)
    model.to(dtype).save_pretrained(folder, max_shard_size="300KB")


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16, torch.float32], ids=str)
@pytest.mark.parametrize("family", FAMILIES)
def test_families_match_on_random_sharded_weights(assay_logits, tmp_path, family, dtype):
    save_random_model(tmp_path, family, dtype)
    expected = logits_of(load(tmp_path), TOKENS)
    budget = 1e-4
    if dtype == torch.bfloat16:  # Activations are rounded too: be closer than transformers is.
        budget = mean_kl(expected, logits_of(load(tmp_path, dtype), TOKENS))
    assert mean_kl(expected, assay_logits(tmp_path, TOKENS)) < budget


def test_rope_scaling_as_transformers_4_wrote_it(assay_logits, tmp_path):
    save_random_model(tmp_path, "llama3", torch.float32)
    config = json.loads((tmp_path / "config.json").read_text())
    config["rope_scaling"] = config.pop("rope_parameters")
    config["rope_theta"] = config["rope_scaling"].pop("rope_theta")
    (tmp_path / "config.json").write_text(json.dumps(config))
    assert mean_kl(logits_of(load(tmp_path), TOKENS), assay_logits(tmp_path, TOKENS)) < 1e-4


@pytest.fixture(scope="module")
def real_case(real_model):
    text = (Path(__file__).parents[2] / "LICENSE").read_text()[:1200] + Path(__file__).read_text()
    tokens = transformers.AutoTokenizer.from_pretrained(real_model)(text).input_ids[:700]
    return tokens, logits_of(load(real_model), tokens)


@pytest.mark.parametrize(
    ("method", "isa", "budget"),
    [("none", "best", 1e-3), ("none", "portable", 1e-3), ("q8", "best", 5e-3), ("q4", "best", 0.2)],
)
def test_real_model(assay_logits, real_model, real_case, method, isa, budget):
    tokens, expected = real_case
    kl = mean_kl(expected, assay_logits(real_model, tokens, method, isa))
    print(f"{method} on {isa}: mean KL {kl:.2e}")
    assert kl < budget
