"""transformers' FP8 conversion, which is called by hand because its loader insists on a GPU."""

import json
from types import SimpleNamespace

import pytest
import torch
from safetensors.torch import save_file
from transformers import FineGrainedFP8Config
from transformers.integrations.finegrained_fp8 import Fp8Dequantize, Fp8Quantize
from written import (
    Dequantized,
    assert_same_noise,
    assert_same_weights,
    dequantized_model,
    rounding_inputs,
    save_plain_model,
    stored_modules,
    stored_tensors,
)


@pytest.mark.parametrize(
    ("block", "scale_format"),
    [((128, 128), "float"), ((128, 128), "ue8m0"), ((32, 64), "float"), (None, "float")],
)
def test_blocks(build_dir, assay_logits, tmp_path, block, scale_format):
    plain, folder = (
        save_plain_model(tmp_path / name, "qwen3", head_dim=64) for name in ["plain", "quantized"]
    )
    config = FineGrainedFP8Config(weight_block_size=block, scale_fmt=scale_format)
    quantizer = SimpleNamespace(quantization_config=config)
    tensors = stored_tensors(plain)
    tensors |= Fp8Quantize(quantizer).convert({k: v for k, v in tensors.items() if "_proj" in k})
    save_file(tensors, folder / "model.safetensors")
    settings = json.loads((folder / "config.json").read_text())
    settings["quantization_config"] = config.to_dict()
    (folder / "config.json").write_text(json.dumps(settings))

    dequantize = Fp8Dequantize(quantizer)._dequantize_one
    modules = {
        name: Dequantized(dequantize(stored["weight"], stored["weight_scale_inv"], torch.float32))
        for name, stored in stored_modules(folder, "weight_scale_inv").items()
    }
    assert_same_weights(build_dir, folder, modules)

    # A token's inputs are quantized as blocks of one row would be.
    def quantize_input(name, x):
        if name not in modules:
            return x
        row = (1, block[1] if block else x.shape[-1])
        by_row = FineGrainedFP8Config(weight_block_size=row, scale_fmt=scale_format)
        converted = Fp8Quantize(SimpleNamespace(quantization_config=by_row)).convert({"x": x[0]})
        return dequantize(converted["x"], converted["x_scale_inv"], torch.float32)[None]

    model = dequantized_model(plain, folder, modules)
    assert_same_noise(assay_logits, folder, model, rounding_inputs(model, quantize_input))
