"""Each method's numbers against PyTorch's casts, compressed-tensors and its source's formulas."""

import subprocess

import pytest
import torch
from compressed_tensors.quantization import preset_name_to_scheme, quantize
from compressed_tensors.quantization.utils import calculate_qparams, generate_gparam
from test_logits import load, logits_of, save_random_model


@pytest.fixture
def assay_encoding(build_dir, tmp_path):
    def run(method, weights):
        (tmp_path / "weights").write_bytes(weights.numpy().tobytes())
        command = [
            build_dir / "quantize_probe",
            method,
            str(weights.shape[1]),
            tmp_path / "weights",
        ]
        output = subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout
        values = torch.frombuffer(bytearray(output), dtype=torch.float32)
        return values[: weights.numel()].view_as(weights), values[weights.numel() : -1], values[-1]

    return run


def by_blocks(values, rows, columns, change):
    """Applies `change` to each block of a matrix, given as [row block, row, block, column]."""
    height, width = values.shape
    rows, columns = rows or height, columns or width
    padded = torch.nn.functional.pad(values, (0, -width % columns, 0, -height % rows))
    return change(padded.view(-1, rows, padded.shape[1] // columns, columns))


def test_fp8_codes_equal_pytorchs_cast_of_every_float16(assay_encoding):
    every = torch.arange(-(2**15), 2**15, dtype=torch.int16).view(torch.float16).float()
    weights = every[every.abs() <= 448].unsqueeze(0)
    codes, scales, _ = assay_encoding("fp8w8a8", weights)
    assert scales.tolist() == [1]
    assert torch.equal(codes, weights.to(torch.float8_e4m3fn).float())


@pytest.mark.parametrize(
    ("method", "preset", "rows", "columns"),
    [
        ("fp8w8a8", "FP8_DYNAMIC", 1, None),
        ("fp8w8a8-pt", "FP8", None, None),
        ("fp8w8a8-b128", "FP8_BLOCK", 128, 128),
        ("NVFP4", "NVFP4", 1, 16),
    ],
)
def test_encodings_equal_compressed_tensors(assay_encoding, method, preset, rows, columns):
    torch.manual_seed(0)
    weights = torch.randn(192, 576) * torch.randn(192, 1).exp() / 50
    arguments = preset_name_to_scheme(preset, ["Linear"]).weights
    least = by_blocks(weights, rows, columns, lambda blocks: blocks.amin((1, 3)))
    greatest = by_blocks(weights, rows, columns, lambda blocks: blocks.amax((1, 3)))
    divisor = generate_gparam(weights.min(), weights.max()) if method == "NVFP4" else None
    scales, zeros = calculate_qparams(least, greatest, arguments, divisor)
    expected = quantize(weights, scales, zeros, arguments, global_scale=divisor)

    codes, our_scales, outer_scale = assay_encoding(method, weights)
    assert torch.equal(our_scales, scales.flatten().float())
    assert outer_scale.item() == pytest.approx(1 if divisor is None else 1 / divisor.item())
    assert torch.equal(codes, expected.float())


FP4 = torch.tensor([0, 0.5, 1, 1.5, 2, 3, 4, 6])


def fp8(values):
    return values.clamp(-448, 448).to(torch.float8_e4m3fn).float()


def fp4(values):
    return FP4[torch.bucketize(values.abs().contiguous(), (FP4[1:] + FP4[:-1]) / 2)] * values.sign()


def away(top):
    return lambda values: ((values.abs() + 0.5).floor() * values.sign()).clamp(-top, top - 1)


def power_of_two(scales):
    return scales.log2().ceil().exp2()


def scaled(cast, top, rows=1, columns=None, round_scale=lambda scales: scales):
    def change(blocks):
        scales = round_scale(blocks.abs().amax((1, 3), keepdim=True).clamp(min=1e-10) / top)
        return (cast(blocks / scales) * scales).flatten(2).flatten(0, 1)

    return lambda values: by_blocks(values, rows, columns, change)[: len(values), : values.shape[1]]


def nvfp4(dims):
    def change(values):
        outer = values.abs().amax(dims, keepdim=True) / (448 * 6)
        return (
            scaled(fp4, 6, 1, 16, lambda scales: fp8(scales).clamp(min=2**-9))(values / outer)
            * outer
        )

    return change


INT8, INT4, FP8 = scaled(torch.round, 127), scaled(torch.round, 7), scaled(fp8, 448)
# What each does to weights, and to activations.
DEFINITIONS = {
    "w8a8": (INT8, INT8),
    "fp8w8a8": (FP8, FP8),
    "fp8w8a8-pt": (scaled(fp8, 448, None), FP8),
    "fp8w8a8-b128": (scaled(fp8, 448, 128, 128), scaled(fp8, 448, 1, 128)),
    "fp8w8a8g128": (FP8, scaled(fp8, 448, 1, 128)),
    "fp8w8a8g64": (FP8, scaled(fp8, 448, 1, 64)),
    "fp4fp8-b32-deepgemm": (
        scaled(fp4, 6, 1, 32, power_of_two),
        scaled(fp8, 448, 1, 32, power_of_two),
    ),
    "W8A16": (scaled(away(128), 128), torch.clone),
    "W4A16": (scaled(away(8), 8), torch.clone),
    "NVFP4": (nvfp4((0, 1)), nvfp4(1)),
    "W4A8": (INT4, INT8),
    "W4A4": (INT4, INT4),
}
FUSED = [["q_proj"], ["k_proj", "v_proj"], ["o_proj"], ["gate_proj", "up_proj"], ["down_proj"]]


@torch.no_grad()
def simulate(model, method):
    weights, activations = DEFINITIONS[method]
    for layer in model.model.layers:
        modules = dict(layer.self_attn.named_children()) | dict(layer.mlp.named_children())
        shares_scale = method in ("fp8w8a8-pt", "NVFP4")
        for names in FUSED if shares_scale else [[name] for group in FUSED for name in group]:
            parts = [modules[name] for name in names]
            rounded = weights(torch.cat([part.weight for part in parts]))
            for part, rows in zip(parts, rounded.chunk(len(parts)), strict=True):
                part.weight.copy_(rows)
                part.register_forward_pre_hook(lambda _, inputs: activations(inputs[0][0])[None])
    return model


@pytest.mark.parametrize("method", DEFINITIONS)
def test_a_model_has_the_logits_of_the_methods_definition(assay_logits, tmp_path, method):
    save_random_model(tmp_path, "llama-biased", torch.float32)
    model = simulate(load(tmp_path), method)
    # Rounded activations magnify any difference. A lone token has none from attention, which gives
    # back its value as the cache holds it. The median allows for a tie that goes the other way.
    for layer in model.model.layers:
        layer.self_attn.v_proj.register_forward_hook(lambda _, __, value: value.bfloat16().float())
    errors = [
        (logits_of(model, [token]) - assay_logits(tmp_path, [token], method)).abs().max()
        for token in range(9)
    ]
    assert torch.stack(errors).median() < 1e-4
