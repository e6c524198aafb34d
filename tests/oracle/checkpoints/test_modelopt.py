"""Checkpoints that NVIDIA's ModelOpt exports, against its own dequantization."""

import copy
import json

import modelopt.torch.quantization as mtq
import pytest
import torch
from modelopt.torch.export import export_hf_checkpoint
from modelopt.torch.quantization.qtensor import NVFP4QTensor
from test_logits import load
from written import (
    CALIBRATION,
    Dequantized,
    assert_same_logits,
    assert_same_noise,
    assert_same_weights,
    dequantized_model,
    rounding_cache,
    rounding_inputs,
    save_plain_model,
    stored_modules,
    to_fp8,
)

FP8 = {"num_bits": (4, 3), "axis": None}


def with_rules(config, *rules):
    config = copy.deepcopy(config)
    config["quant_cfg"] += rules
    return config


CONFIGS = {
    "FP8": with_rules(mtq.FP8_DEFAULT_CFG, {"quantizer_name": "*1.self_attn*", "enable": False}),
    "FP8_PER_CHANNEL_PER_TOKEN": mtq.FP8_PER_CHANNEL_PER_TOKEN_CFG,
    "NVFP4": mtq.NVFP4_DEFAULT_CFG,
    "W4A16_NVFP4": mtq.W4A16_NVFP4_CFG,
    "W8A16": mtq.INT8_WEIGHT_ONLY_CFG,
    "MIXED_PRECISION": with_rules(
        mtq.NVFP4_DEFAULT_CFG,
        {"quantizer_name": "*mlp*weight_quantizer", "cfg": FP8},
        {"quantizer_name": "*mlp*input_quantizer", "cfg": FP8},
    ),
}


def write(plain, folder, config):
    model = mtq.quantize(load(plain, "auto"), config, lambda model: model(CALIBRATION))
    export_hf_checkpoint(model, export_dir=folder)


def from_nvfp4(codes, scales, outer):
    shape = torch.Size([*codes.shape[:-1], 2 * codes.shape[-1]])
    return NVFP4QTensor(shape, torch.float32, codes).dequantize(
        scale=scales, double_scale=outer, block_sizes={-1: 16}
    )


def dequantize(tensors):
    codes, scales = tensors["weight"], tensors["weight_scale"]
    if "weight_scale_2" in tensors:
        weight = from_nvfp4(codes, scales, tensors["weight_scale_2"])
    else:
        weight = codes.float() * scales.float().reshape(-1, 1)
    return Dequantized(weight, float(tensors.get("input_scale", 1)))


@pytest.mark.parametrize("algorithm", CONFIGS)
def test_algorithm(build_dir, assay_logits, tmp_path, algorithm):
    plain, folder = save_plain_model(tmp_path / "plain"), tmp_path / "quantized"
    write(plain, folder, CONFIGS[algorithm])
    side_file = folder / "hf_quant_config.json"
    assert json.loads(side_file.read_text())["quantization"]["quant_algo"] == algorithm
    stored = stored_modules(folder, "weight_scale")
    modules = {name: dequantize(tensors) for name, tensors in stored.items()}
    nvfp4 = any("weight_scale_2" in tensors for tensors in stored.values())
    assert_same_weights(build_dir, folder, modules, nvfp4)

    def quantize_input(name, x):
        if name not in stored:
            return x
        scale = stored[name].get("input_scale", x.abs().amax(-1, keepdim=True) / 448)
        if "weight_scale_2" not in stored[name]:
            return to_fp8(x, scale)
        codes, scales, _ = NVFP4QTensor.quantize(x, 16, weights_scaling_factor_2=scale)
        return from_nvfp4(codes._quantized_data, scales, scale)

    model = dequantized_model(plain, folder, modules)
    if "A16" in algorithm:
        assert_same_logits(assay_logits, folder, model)
    else:
        assert_same_noise(assay_logits, folder, model, rounding_inputs(model, quantize_input))

    with_both_files = assay_logits(folder, [1, 2, 3])
    side_file.rename(folder / "hidden.json")
    assert torch.equal(assay_logits(folder, [1, 2, 3]), with_both_files)


def test_cache(assay_logits, tmp_path):
    plain, folder = save_plain_model(tmp_path / "plain"), tmp_path / "quantized"
    write(plain, folder, with_rules(mtq.INT8_WEIGHT_ONLY_CFG, *mtq.FP8_KV_CFG["quant_cfg"]))
    stored = stored_modules(folder, "weight_scale")
    model = dequantized_model(plain, folder, {k: dequantize(v) for k, v in stored.items()})
    rounding = rounding_cache(model, folder, "k_proj.k_scale", "v_proj.v_scale")
    assert_same_noise(assay_logits, folder, model, rounding)
