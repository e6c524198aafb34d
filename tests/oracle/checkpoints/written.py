"""A small model for real writers to quantize, and the comparison of their work with assay's."""

import copy
import subprocess
from dataclasses import dataclass

import torch
import transformers
from safetensors.torch import load_file
from test_logits import load, logits_of, mean_kl
from tokenizers import Tokenizer, decoders, models, pre_tokenizers
from transformers.integrations.sdpa_attention import sdpa_attention_forward

VOCABULARY = 320
CALIBRATION = torch.randint(VOCABULARY, (8, 64), generator=torch.Generator().manual_seed(2))
TOKENS = CALIBRATION[:2].flatten().tolist()


@torch.no_grad()
def save_plain_model(folder, family="llama", dtype=torch.float16, **changes):
    """Its key and value matrices fill half of a 128x128 block."""
    settings = {
        "vocab_size": VOCABULARY,
        "hidden_size": 256,
        "intermediate_size": 384,
        "num_hidden_layers": 2,
        "num_attention_heads": 8,
        "num_key_value_heads": 2,
        "head_dim": 32,
        "max_position_embeddings": 256,
        "tie_word_embeddings": False,
    }
    torch.manual_seed(0)
    config = transformers.AutoConfig.for_model(family, **settings | changes)
    model = transformers.AutoModelForCausalLM.from_config(config)
    for name, parameter in model.named_parameters():
        is_gain = "norm" in name
        parameter.normal_(mean=float(is_gain), std=0.3 if is_gain else 0.06)
    model.model.layers[1].mlp.up_proj.weight[3].abs_()  # Its zero points are the lowest code.
    model.to(dtype).save_pretrained(folder)
    return folder


def save_tokenizer(folder):
    """Most writers want one, though they are given tokens."""
    words = Tokenizer(models.BPE({f"t{i}": i for i in range(VOCABULARY)}, [], unk_token="t0"))
    words.pre_tokenizer, words.decoder = pre_tokenizers.ByteLevel(), decoders.ByteLevel()
    tokenizer = transformers.PreTrainedTokenizerFast(
        tokenizer_object=words, pad_token="t0", eos_token="t2"
    )
    tokenizer.save_pretrained(folder)
    return tokenizer


def stored_tensors(folder):
    return {k: v for path in folder.glob("*.safetensors") for k, v in load_file(path).items()}


def stored_modules(folder, suffix):
    """The tensors of each module that has one named `suffix`."""
    modules = {}
    for name, tensor in stored_tensors(folder).items():
        module, _, own_name = name.rpartition(".")
        modules.setdefault(module, {})[own_name] = tensor
    return {name: tensors for name, tensors in modules.items() if suffix in tensors}


@dataclass
class Dequantized:
    """What the writer's own code makes of a module, in float32."""

    weight: torch.Tensor
    input_scale: float = 1
    input_zero_point: int = 0


def assert_same_weights(build_dir, folder, modules, nvfp4=False):
    """To the bit, but for NVFP4, whose three factors are rounded in another order."""
    assert modules
    if not (folder / "tokenizer.json").exists():
        save_tokenizer(folder)
    subprocess.run([build_dir / "assay", "check", "--model_dir", folder], check=True)
    rtol = 2**-22 if nvfp4 else 0
    command = [build_dir / "weights_probe", folder, *modules]
    output = subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout
    sizes = [2 + module.weight.numel() for module in modules.values()]
    decoded = torch.frombuffer(bytearray(output), dtype=torch.float32).split(sizes)
    for (name, module), actual in zip(modules.items(), decoded, strict=True):
        scalars = torch.tensor([module.input_scale, module.input_zero_point], dtype=torch.float32)
        expected = torch.cat([scalars, module.weight.flatten()])
        torch.testing.assert_close({name: actual}, {name: expected}, rtol=rtol, atol=0)


@torch.no_grad()
def dequantized_model(plain, folder, modules):
    """Writers may change the norms and biases too, so everything comes from `folder`."""
    model = load(plain)
    stored = stored_tensors(folder)
    for name, module in modules.items():
        model.get_submodule(name).weight = torch.nn.Parameter(module.weight.clone())
    for name, parameter in model.named_parameters():
        if name.removesuffix(".weight") not in modules:
            parameter.copy_(stored[name])
    return model


def assert_same_logits(assay_logits, folder, model):
    """For unquantized activations in float32."""
    kl = mean_kl(logits_of(model, TOKENS), assay_logits(folder, TOKENS))
    print(f"mean KL {kl:.1e}")
    assert kl < 1e-5


def to_fp8(x, scale):
    return (x / scale).clamp(-448, 448).to(torch.float8_e4m3fn).float() * scale


def rounding_inputs(model, quantize):
    """A copy in which each Linear's input is `quantize(name, x)`."""
    model = copy.deepcopy(model)
    for name, module in model.named_modules():
        if isinstance(module, torch.nn.Linear):
            module.register_forward_pre_hook(lambda _, x, name=name: quantize(name, x[0]))
        if name.endswith("v_proj"):  # As assay's cache holds it.
            module.register_forward_hook(lambda _, x, y: y.bfloat16().float())
    return model


def rounding_cache(model, folder, key_name, value_name):
    """A copy with an FP8 cache, whose scales have these names under each attention module."""
    stored = stored_tensors(folder)

    def attend(module, query, key, value, *arguments, **options):
        prefix = f"model.layers.{module.layer_idx}.self_attn."
        key = to_fp8(key, stored[prefix + key_name].float())
        value = to_fp8(value, stored[prefix + value_name].float())
        return sdpa_attention_forward(module, query, key, value, *arguments, **options)

    transformers.AttentionInterface.register("fp8_cache", attend)
    model = copy.deepcopy(model)
    model.set_attn_implementation("fp8_cache")
    return model


def assert_same_noise(assay_logits, folder, model, rounding_model):
    """For quantized activations or a quantized cache.

    A difference in the last bit flips a code here and there, and each flip causes more. So assay
    and `rounding_model` cannot be equal, but must share much of their noise: if they rounded
    independently, they would be twice as far from each other as from `model`, which does not round.
    """
    expected = logits_of(rounding_model, TOKENS)
    noise = mean_kl(expected, logits_of(model, TOKENS))
    kl = mean_kl(expected, assay_logits(folder, TOKENS))
    print(f"mean KL {kl:.1e}, against {noise:.1e} without rounding")
    assert kl < noise
