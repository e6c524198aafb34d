"""assay's token ids and decoded text equal those of transformers' AutoTokenizer."""

import argparse
import json
import random
import shutil
import subprocess
import unicodedata
from pathlib import Path

import pytest
from tokenizers import (
    AddedToken,
    Regex,
    Tokenizer,
    decoders,
    models,
    normalizers,
    pre_tokenizers,
    processors,
    trainers,
)
from transformers import AutoTokenizer
from transformers.models.qwen2.tokenization_qwen2 import PRETOKENIZE_REGEX as QWEN2_WORDS
from transformers.models.qwen3_5.tokenization_qwen3_5 import PRETOKENIZE_REGEX as QWEN3_5_WORDS

LLAMA3_WORDS = QWEN2_WORDS.replace(r"|\p{N}|", r"|\p{N}{1,3}|")

SAMPLES = [
    "",
    " ",
    "Hello, world! It's 3.14159; we'LL pay $1,000,000 and I'ſ sure.",
    "  leading, trailing  ",
    "x =   42\n\tif y:\r\n        return [1,  22,   333]\n\n\n",
    "今天天气很好。日本語のテキスト、カタカナ。한국어 문장입니다.",
    "Привет, мир! مرحبا بالعالم ١٢٣ नमस्ते दुनिया สวัสดีครับ",
    "👩‍👩‍👧‍👦 🇯🇵 👍🏽 ❤️ 𝔘𝔫𝔦𝔠𝔬𝔡𝔢 ½ Ⅷ ² Ⓐ",
    "a\u00a0b\u2003c\u3000d\u180e \u180ee\u0085f\u2028g\u200bh\ufeffi\x0b\x0c\x1c\x1f\x00\x04",
    "e\u0301 a\u0323\u0307 a\u0307\u0323 \u212b \u1112\u1161\u11ab \u1100\u1161\u11a7 \u0958",
    "▁marks ▁▁ Ġ Ċ <0x0A> \ufffd",
]
SOURCE_CODE = Path(argparse.__file__).read_text()

ADDED_TOKENS = [
    AddedToken("<l>", lstrip=True, normalized=False),
    AddedToken("<r>", rstrip=True, normalized=False),
    AddedToken("<lr>", lstrip=True, rstrip=True, special=True),
    AddedToken("<lr>>", normalized=False),
    AddedToken("word", single_word=True, normalized=False),
    AddedToken("two words", normalized=True),
    AddedToken("cafe\u0301", normalized=True),
    AddedToken("猫", normalized=False),
]


def random_texts(fragments, count):
    generator = random.Random(1)
    # The libraries know different versions of Unicode, so draw from one that all of them cover.
    characters = [
        character
        for character in map(chr, range(0x30000))
        if unicodedata.ucd_3_2_0.category(character) not in ("Cn", "Cs")
    ]
    pools = [
        characters,
        [character for character in characters if unicodedata.combining(character)],
        [character for character in characters if character.isspace()],
        [" ", " ", "  ", "\n", "\r\n", "'s", "'T", "1", "234", ".", "_", "a", "the", "caf\u00e9"],
        "".join(SAMPLES),
        fragments,
    ]
    for _ in range(count):
        chosen = generator.choices(pools, k=3)
        length = generator.randrange(1, 24)
        yield "".join(generator.choice(generator.choice(chosen)) for _ in range(length))


def random_sequences(reference, count):
    generator = random.Random(2)
    everything = range(len(reference) + 2)
    broken = [token for token in everything[:2000] if "\ufffd" in reference.decode([token])]
    pools = [everything, broken or everything, list(reference.added_tokens_decoder)]
    for _ in range(count):
        yield [generator.choice(generator.choice(pools)) for _ in range(generator.randrange(8))]


def expected_text(reference, tokens, skip):
    """transformers' text, but for the one difference that docs/tokenizers.md describes."""
    text = reference.decode(tokens, skip_special_tokens=skip)
    if "\ufffd" not in text or reference.backend_tokenizer.token_to_id("<0x80>") is None:
        return text
    # One bad byte makes transformers replace its whole run of byte tokens. Cutting the run around
    # each whole character, with a token that decodes to nothing, confines the damage.
    added = reference.added_tokens_decoder
    tokens = [token for token in tokens if not (skip and token in added and added[token].special)]
    names, run = [], bytearray()
    for name in [*filter(None, map(reference.backend_tokenizer.id_to_token, tokens)), ""]:
        if name.startswith("<0x"):
            run.append(int(name[3:5], 16))
            continue
        for character in run.decode(errors="surrogateescape"):
            names += [f"<0x{byte:02X}>" for byte in character.encode(errors="surrogateescape")]
            names.append("")
        names.append(name)
        run.clear()
    return reference.backend_tokenizer.decoder.decode(names)


def assert_same_as_transformers(build_dir, folder, count=600):
    reference = AutoTokenizer.from_pretrained(folder)
    added = [token.content for token in reference.added_tokens_decoder.values()]
    texts = [*SAMPLES, SOURCE_CODE[:20000], *random_texts(added, count)]
    encoded = [
        [reference.encode(text, add_special_tokens=add) for add in (True, False)] for text in texts
    ]
    sequences = [tokens for tokens, _ in encoded] + list(random_sequences(reference, count))

    probe = subprocess.run(
        [build_dir / "tokenizer_probe", folder],
        input=json.dumps({"texts": texts, "sequences": sequences}).encode(),
        stdout=subprocess.PIPE,
        check=True,
    )
    answer = json.loads(probe.stdout)

    assert (answer["size"], answer["eos"]) == (len(reference), reference.eos_token_id)
    for text, ours, theirs in zip(texts, answer["encoded"], encoded, strict=True):
        assert ours == theirs, ascii(text)
    for tokens, ours in zip(sequences, answer["decoded"], strict=True):
        assert ours == [expected_text(reference, tokens, skip) for skip in (False, True)], tokens


def train(tokenizer, special_tokens, alphabet=()):
    trainer = trainers.BpeTrainer(
        vocab_size=1200, special_tokens=special_tokens, initial_alphabet=list(alphabet)
    )
    tokenizer.train_from_iterator(SAMPLES[:6] * 20 + SOURCE_CODE.splitlines(True)[:600], trainer)


def template(tokenizer, single):
    tokens = [(name, tokenizer.token_to_id(name)) for name in single.split() if name != "$A"]
    return processors.TemplateProcessing(single=single, special_tokens=tokens)


def byte_level(first_step, normalizer=None, single="$A", ignore_merges=False, **options):
    tokenizer = Tokenizer(models.BPE())
    tokenizer.normalizer = normalizer
    last_step = pre_tokenizers.ByteLevel(**{"add_prefix_space": False, **options})
    tokenizer.pre_tokenizer = pre_tokenizers.Sequence([first_step, last_step])
    tokenizer.decoder = decoders.ByteLevel()
    train(tokenizer, ["<|endoftext|>", "<s>", "</s>"], pre_tokenizers.ByteLevel.alphabet())
    tokenizer.post_processor = processors.Sequence(
        [processors.ByteLevel(), template(tokenizer, single)]
    )
    tokenizer.add_tokens(ADDED_TOKENS)
    file = json.loads(tokenizer.to_str())
    if ignore_merges:
        # Leaves tokens that only a look-up of the whole word can reach.
        file["model"] |= {"ignore_merges": True, "merges": file["model"]["merges"][:600]}
    return file


def split_by(words, **options):
    return byte_level(pre_tokenizers.Split(Regex(words), "isolated"), use_regex=False, **options)


def sentencepiece(scheme=None, split=False, fallback=range(256), fuse_unk=True, phrases=False):
    """With no `scheme`, the older form: normalizers in place of Metaspace."""
    tokenizer = Tokenizer(models.BPE(unk_token="<unk>", fuse_unk=fuse_unk, byte_fallback=True))
    tokenizer.pre_tokenizer = pre_tokenizers.Metaspace(split=not phrases)
    train(tokenizer, ["<unk>", "<s>", "</s>", *(f"<0x{byte:02X}>" for byte in fallback)])
    if scheme:
        tokenizer.pre_tokenizer = pre_tokenizers.Metaspace(prepend_scheme=scheme, split=split)
    else:
        tokenizer.pre_tokenizer = None
        tokenizer.normalizer = normalizers.Sequence(
            [normalizers.Prepend("▁"), normalizers.Replace(" ", "▁")]
        )
    tokenizer.decoder = decoders.Sequence(
        [
            decoders.Replace("▁", " "),
            decoders.ByteFallback(),
            decoders.Fuse(),
            decoders.Strip(" ", 1),
        ]
    )
    tokenizer.post_processor = template(tokenizer, "<s> $A")
    tokenizer.add_tokens(ADDED_TOKENS)
    file = json.loads(tokenizer.to_str())
    file["added_tokens"] = [t for t in file["added_tokens"] if not t["content"].startswith("<0x")]
    file["model"]["merges"] = [" ".join(pair) for pair in file["model"]["merges"]]
    return file


FILES = {
    "llama3": lambda: split_by(LLAMA3_WORDS, single="<s> $A", ignore_merges=True),
    "qwen2": lambda: split_by(QWEN2_WORDS, normalizer=normalizers.NFC()),
    "qwen3_5": lambda: split_by(QWEN3_5_WORDS, normalizer=normalizers.NFC()),
    "each_digit": lambda: byte_level(pre_tokenizers.Digits(True)),
    "numbers": lambda: byte_level(
        pre_tokenizers.Digits(False), single="<s> $A </s>", add_prefix_space=True
    ),
    "llama2": sentencepiece,
    "phrases": lambda: sentencepiece(phrases=True),
    "first": lambda: sentencepiece("first"),
    "always": lambda: sentencepiece("always", split=True, phrases=True),
    "never": lambda: sentencepiece("never"),
    "fused_unknown": lambda: sentencepiece("first", fallback=range(0xE0)),
    "unknown": lambda: sentencepiece("first", fallback=(), fuse_unk=False),
}


def write(folder, **files):
    for name, contents in files.items():
        (folder / f"{name}.json").write_text(json.dumps(contents))
    return folder


def test_real_model(build_dir, real_model):
    assert_same_as_transformers(build_dir, real_model, count=3000)


def test_real_file_as_written(build_dir, real_model, tmp_path):
    shutil.copy(real_model / "tokenizer.json", tmp_path)
    assert_same_as_transformers(build_dir, write(tmp_path, config={"model_type": "llama"}))


@pytest.mark.parametrize("name", FILES)
def test_trained_file_as_written(build_dir, tmp_path, name):
    config = {"tokenizer_class": "PreTrainedTokenizerFast", "eos_token": "</s>"}
    write(tmp_path, tokenizer=FILES[name](), tokenizer_config=config)
    assert_same_as_transformers(build_dir, tmp_path)


@pytest.mark.parametrize(
    ("name", "model_type", "config"),
    [
        ("llama2", "llama", {"tokenizer_class": "LlamaTokenizer"}),
        ("llama2", "llama", {"tokenizer_class": "LlamaTokenizerFast", "legacy": True}),
        ("llama2", "llama", {"tokenizer_class": "LlamaTokenizer", "add_prefix_space": False}),
        ("llama2", "llama", {"tokenizer_class": "LlamaTokenizer", "add_bos_token": False}),
        ("llama2", "llama", {"add_eos_token": True}),
        ("llama2", "mistral", {"tokenizer_class": "LlamaTokenizer"}),
        ("each_digit", "gpt2", {}),
        ("each_digit", "llama", {"tokenizer_class": "GPT2Tokenizer", "add_prefix_space": True}),
        ("llama3", "qwen2", {"tokenizer_class": "LlamaTokenizerFast", "bos_token": "<l>"}),
        ("qwen2", "qwen3", {"additional_special_tokens": ["<r>", "<new>"], "add_bos_token": True}),
        ("llama3", "qwen3", {"tokenizer_class": "PreTrainedTokenizerFast"}),
        ("qwen3_5", "qwen3_5", {}),
        ("qwen3_5", "qwen3_5", {"tokenizer_class": "Qwen2Tokenizer"}),
        ("llama3", "llama", {"pad_token": "<pad>", "eos_token": "<end>", "image_token": "<img>"}),
        ("llama3", "llama", {"eos_token": "<l>", "extra_special_tokens": ["<r>", "the"]}),
        ("llama3", "llama", {"extra_special_tokens": {"audio_token": "<audio>"}}),
    ],
)
@pytest.mark.parametrize("lists_tokens", [False, True])
def test_configuration(build_dir, tmp_path, name, model_type, config, lists_tokens):
    file = FILES[name]()
    if lists_tokens:
        # Disagrees with tokenizer.json: one token fewer, and other flags.
        listed = {token["id"]: token | {"rstrip": True} for token in file["added_tokens"][:-1]}
        for token in listed.values():
            del token["id"]
        config = config | {"added_tokens_decoder": listed}
    write(tmp_path, tokenizer=file, tokenizer_config=config, config={"model_type": model_type})
    assert_same_as_transformers(build_dir, tmp_path, count=200)


def test_special_tokens_map(build_dir, tmp_path):
    write(
        tmp_path,
        tokenizer=FILES["llama3"](),
        tokenizer_config={"tokenizer_class": "PreTrainedTokenizerFast", "eos_token": "<s>"},
        special_tokens_map={"eos_token": {"content": "<end>", "lstrip": True}},
    )
    assert_same_as_transformers(build_dir, tmp_path)


def other_tokens(name):
    """The ways in which a file declares tokens beyond the standard seven."""
    first, second = f"<{name}1>", f"<{name}2>"
    return [
        {},
        {"video_token": first, "audio_token": second},
        {"extra_special_tokens": {"video_token": first, f"{name}_token": second}},
        {"extra_special_tokens": [first, second]},
        {"additional_special_tokens": [first, second]},
        {"extra_special_tokens": {}, "additional_special_tokens": [first]},
    ]


@pytest.mark.parametrize("config", other_tokens("config"))
@pytest.mark.parametrize("older", other_tokens("map"))
def test_other_tokens_in_both_files(build_dir, tmp_path, config, older):
    write(
        tmp_path,
        tokenizer=FILES["llama3"](),
        tokenizer_config={"tokenizer_class": "PreTrainedTokenizerFast"} | config,
        special_tokens_map=older,
    )
    assert_same_as_transformers(build_dir, tmp_path, count=20)
