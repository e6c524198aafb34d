"""Checkpoints that AutoAWQ writes."""

import pytest
from awq import AutoAWQForCausalLM
from awq.utils.packing_utils import dequantize_gemm
from written import (
    CALIBRATION,
    Dequantized,
    assert_same_logits,
    assert_same_weights,
    dequantized_model,
    save_plain_model,
    save_tokenizer,
    stored_modules,
)


@pytest.mark.parametrize(
    ("family", "group_size", "skipped"),
    [("llama", 128, None), ("qwen2", 32, None), ("qwen3", 64, ["o_proj"])],
)
def test_gemm(build_dir, assay_logits, tmp_path, family, group_size, skipped):
    plain, folder = save_plain_model(tmp_path / "plain", family), tmp_path / "quantized"
    model = AutoAWQForCausalLM.from_pretrained(plain, device_map="cpu")
    model.quantize(
        save_tokenizer(folder),
        {"q_group_size": group_size, "version": "GEMM", "modules_to_not_convert": skipped},
        calib_data=CALIBRATION.tolist(),
        max_calib_seq_len=CALIBRATION.shape[1],
        apply_clip=False,
    )
    model.save_quantized(str(folder))

    modules = {
        name: Dequantized(
            dequantize_gemm(m["qweight"], m["qzeros"], m["scales"].float(), 4, group_size).T
        )
        for name, m in stored_modules(folder, "qweight").items()
    }
    assert_same_weights(build_dir, folder, modules)
    assert_same_logits(assay_logits, folder, dequantized_model(plain, folder, modules))
