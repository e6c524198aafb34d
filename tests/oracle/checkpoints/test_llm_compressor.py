"""Checkpoints that llm-compressor writes, against compressed-tensors' reading of them."""

import json

import datasets
import pytest
import torch
from compressed_tensors.compressors import BaseCompressor
from compressed_tensors.compressors.nvfp4.helpers import unpack_fp4_from_uint8
from compressed_tensors.quantization import (
    QuantizationConfig,
    dequantize,
    fake_quantize,
    preset_name_to_scheme,
)
from compressed_tensors.quantization.utils import compute_dynamic_scales_and_zp
from compressed_tensors.utils.match import match_named_modules, match_targets
from llmcompressor import oneshot
from llmcompressor.modifiers.gptq import GPTQModifier
from llmcompressor.modifiers.quantization import QuantizationModifier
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
    save_tokenizer,
    stored_modules,
)


def preset(name, *targets):
    return preset_name_to_scheme(name, list(targets or ["Linear"])).model_dump()


def scheme(weights, inputs=None, targets=("Linear",)):
    return {"targets": list(targets), "weights": weights, "input_activations": inputs}


INT8_ROWS = {"num_bits": 8, "strategy": "channel"}
SCHEMES = {
    **{name: [preset(name)] for name in ["W4A16", "W4A16_ASYM", "W8A16", "W8A8", "W4A8", "W4AFP8"]},
    **{name: [preset(name)] for name in ["FP8", "FP8_DYNAMIC", "FP8_BLOCK"]},
    **{name: [preset(name)] for name in ["NVFP4", "NVFP4A16", "MXFP4A16", "MXFP8A16"]},
    "int8-rows-asymmetric": [scheme(INT8_ROWS | {"symmetric": False})],
    "int4-tensor-asymmetric": [scheme({"num_bits": 4, "symmetric": False})],
    "int8-static": [scheme(INT8_ROWS, {"num_bits": 8})],
    "int8-static-asymmetric": [scheme(INT8_ROWS, {"num_bits": 8, "symmetric": False})],
    "int8-token-asymmetric": [
        scheme(INT8_ROWS, {"strategy": "token", "dynamic": True, "symmetric": False})
    ],
    "fp8-weights": [scheme({"type": "float", "strategy": "channel"})],
    "mixed": [
        preset("FP8_BLOCK", "re:.*self_attn.[qk]_proj$"),
        preset("NVFP4", "re:.*mlp.(gate|up)"),
        preset("W4A16_ASYM", "Linear"),
        preset("W8A16", "model.layers.1.self_attn.q_proj"),
    ],
    "vocabulary": [scheme({"num_bits": 4, "group_size": 32}, targets=["Linear", "Embedding"])],
}


def write(plain, folder, modifier):
    model = load(plain, "auto")
    data = {"input_ids": CALIBRATION, "attention_mask": torch.ones_like(CALIBRATION)}
    oneshot(
        model=model,
        processor=save_tokenizer(folder),
        recipe=modifier,
        dataset=datasets.Dataset.from_dict(data),
        num_calibration_samples=len(CALIBRATION),
    )
    model.save_pretrained(folder, save_compressed=True)


def schemes_by_module(plain, folder):
    settings = json.loads((folder / "config.json").read_text())["quantization_config"]
    config = QuantizationConfig.model_validate(settings)
    by_target = {t: group for group in config.config_groups.values() for t in group.targets}
    return {
        name: by_target[match_targets(name, module, by_target)[0]]
        for name, module in match_named_modules(load(plain), by_target, config.ignore)
    }


def decompress(tensors, group):
    if "weight_global_scale" not in tensors:
        compressor = BaseCompressor.get_value_from_registry(group.format)
        return compressor.decompress(tensors, group)["weight"].float()
    # NVFP4's compressor takes these steps, but in bfloat16.
    rows, pairs = tensors["weight_packed"].shape
    codes = unpack_fp4_from_uint8(tensors["weight_packed"], rows, 2 * pairs, torch.float32)
    outer = tensors["weight_global_scale"]
    return dequantize(codes, tensors["weight_scale"], args=group.weights, global_scale=outer)


def read_module(tensors, group):
    wide = {k: v.float() if v.dtype.is_floating_point else v for k, v in tensors.items()}
    module = Dequantized(decompress(wide, group))
    if "input_global_scale" in wide:
        module.input_scale = (1 / wide["input_global_scale"]).item()
    if "input_scale" in wide:
        module.input_scale = wide["input_scale"].item()
    if "input_zero_point" in wide:
        module.input_zero_point = wide["input_zero_point"].item()
    return module


def check(build_dir, assay_logits, plain, folder):
    schemes, stored = schemes_by_module(plain, folder), stored_modules(folder, "weight_scale")
    assert schemes.keys() == stored.keys()
    modules = {name: read_module(stored[name], group) for name, group in schemes.items()}
    nvfp4 = any("weight_global_scale" in tensors for tensors in stored.values())
    assert_same_weights(build_dir, folder, modules, nvfp4)

    def quantize_input(name, x):
        arguments = schemes[name].input_activations if name in schemes else None
        if arguments is None:
            return x
        outer = stored[name].get("input_global_scale")
        if arguments.dynamic:
            scale, zero_point = compute_dynamic_scales_and_zp(x, arguments, None, outer)
            if (arguments.type, arguments.num_bits, arguments.symmetric) == ("int", 8, True):
                scale = scale * 127.5 / 127  # As serving engines have it.
        else:
            scale, zero_point = stored[name]["input_scale"], stored[name].get("input_zero_point")
        return fake_quantize(x, scale.float(), zero_point, arguments, global_scale=outer)

    model = dequantized_model(plain, folder, modules)
    if any(group.input_activations for group in schemes.values()):
        assert_same_noise(assay_logits, folder, model, rounding_inputs(model, quantize_input))
    else:
        assert_same_logits(assay_logits, folder, model)


@pytest.mark.parametrize("name", SCHEMES)
def test_scheme(build_dir, assay_logits, tmp_path, name):
    plain, folder = save_plain_model(tmp_path / "plain"), tmp_path / "quantized"
    groups = {f"group_{i}": group for i, group in enumerate(SCHEMES[name])}
    ignore = [] if name == "vocabulary" else ["lm_head", "re:.*layers.0.mlp.down"]
    write(plain, folder, QuantizationModifier(config_groups=groups, ignore=ignore))
    check(build_dir, assay_logits, plain, folder)


@pytest.mark.parametrize("family", ["qwen2", "qwen3"])
def test_gptq_with_a_tied_head(build_dir, assay_logits, tmp_path, family):
    plain = save_plain_model(tmp_path / "plain", family, tie_word_embeddings=True)
    folder = tmp_path / "quantized"
    write(plain, folder, GPTQModifier(scheme="W4A16", targets="Linear", ignore=["lm_head"]))
    check(build_dir, assay_logits, plain, folder)


@pytest.mark.parametrize("strategy", ["tensor", "attn_head"])
def test_cache(assay_logits, tmp_path, strategy):
    plain, folder = save_plain_model(tmp_path / "plain", "qwen3"), tmp_path / "quantized"
    write(
        plain, folder, QuantizationModifier(kv_cache_scheme={"type": "float", "strategy": strategy})
    )
    model = load(plain)
    assert_same_noise(
        assay_logits, folder, model, rounding_cache(model, folder, "k_scale", "v_scale")
    )
