"""Fixtures shared by the tests that check assay against outside implementations."""

import subprocess
from pathlib import Path

import pytest
import torch
from huggingface_hub import snapshot_download

REAL_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"


@pytest.fixture(scope="session")
def build_dir():
    return Path(__file__).parents[2] / "build" / "release"


@pytest.fixture(scope="session")
def real_model():
    return Path(snapshot_download(REAL_MODEL, allow_patterns=["*.json", "model.safetensors"]))


@pytest.fixture
def assay_logits(build_dir):
    def run(folder, tokens, method="none", isa="best"):
        command = [build_dir / "logits_probe", folder, method, isa, *map(str, tokens)]
        output = subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout
        return torch.frombuffer(bytearray(output), dtype=torch.float32).view(len(tokens), -1)

    return run
