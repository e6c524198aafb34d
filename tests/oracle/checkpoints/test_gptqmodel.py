"""Checkpoints that GPTQModel writes. It needs an environment of its own (docs/checkpoints.md)."""

import os

import pytest
import torch
from written import (
    CALIBRATION,
    Dequantized,
    assert_same_logits,
    assert_same_weights,
    dequantized_model,
    save_plain_model,
    save_tokenizer,
)

os.environ.setdefault("GPTQMODEL_CPU_WORKERS", "2")  # Its default fails on two cores.
gptqmodel = pytest.importorskip("gptqmodel", reason="GPTQModel would install PyTorch for CUDA")

SETTINGS = {
    "v1": {"bits": 4, "group_size": 128},
    "v1-act-order": {"bits": 4, "group_size": 32, "desc_act": True, "sym": False},
    "v2-act-order": {
        "bits": 4,
        "group_size": 64,
        "desc_act": True,
        "sym": False,
        "format": "gptq_v2",
    },
    "8-bit-rows": {"bits": 8, "group_size": -1, "sym": False, "act_group_aware": False},
    "8-bit-act-order": {"bits": 8, "group_size": 32, "desc_act": True},
    "head": {"bits": 4, "group_size": 32, "lm_head": True},
    "dynamic": {
        "bits": 4,
        "group_size": 128,
        "dynamic": {
            r"+:.*\.1\.mlp": {"bits": 8, "group_size": 32},
            r"-:.*\.0\..*o_proj": {},
            r".*q_proj": {"group_size": 64},
        },
    },
}


@pytest.mark.parametrize("name", SETTINGS)
def test_settings(build_dir, assay_logits, tmp_path, monkeypatch, name):
    monkeypatch.chdir(tmp_path)  # It leaves logs in the working folder.
    plain, folder = save_plain_model(tmp_path / "plain", "qwen2"), tmp_path / "quantized"
    save_tokenizer(plain)
    config = gptqmodel.QuantizeConfig(**SETTINGS[name], device="cpu", offload_to_disk=False)
    model = gptqmodel.GPTQModel.load(str(plain), config, dtype=torch.float16)
    model.quantize(
        [{"input_ids": row, "attention_mask": torch.ones_like(row)} for row in CALIBRATION]
    )
    model.save(str(folder))

    loaded = gptqmodel.GPTQModel.load(
        str(folder), device="cpu", backend="torch", dtype=torch.float16
    )
    modules = {}
    for module_name, module in loaded.model.named_modules():
        if hasattr(module, "qweight"):
            module.scales = module.scales.float()
            modules[module_name] = Dequantized(module.dequantize_weight().T)
    assert_same_weights(build_dir, folder, modules)
    assert_same_logits(assay_logits, folder, dequantized_model(plain, folder, modules))
