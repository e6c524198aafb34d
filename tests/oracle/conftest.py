"""Fixtures shared by the tests that check assay against outside implementations."""

from pathlib import Path

import pytest
from huggingface_hub import snapshot_download

REAL_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"


@pytest.fixture(scope="session")
def build_dir():
    return Path(__file__).parents[2] / "build" / "release"


@pytest.fixture(scope="session")
def real_model():
    return Path(snapshot_download(REAL_MODEL, allow_patterns=["*.json", "model.safetensors"]))
