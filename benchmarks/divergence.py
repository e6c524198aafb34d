"""A peer's KL divergence from transformers in float32, where llama-perplexity would take it."""

import functools
import statistics
import tempfile
from collections.abc import Callable
from typing import Any

import numpy
from peers.worker import SCORED
from scipy.special import log_softmax


@functools.cache
def reference(model_dir: str, chunks: tuple[tuple[int, ...], ...]) -> list[Any]:
    # Slow to import, and most runs have no need of them.
    import torch
    from transformers import AutoModelForCausalLM

    model = AutoModelForCausalLM.from_pretrained(model_dir, dtype=torch.float32)
    with torch.inference_mode():
        outputs = (model(torch.tensor([ids[:-1]]), logits_to_keep=SCORED) for ids in chunks)
        return [it.logits[0].log_softmax(-1).numpy() for it in outputs]


def mean_kl(
    model_dir: str, chunks: list[list[int]], save_logits: Callable[[list[int], str], None]
) -> float:
    means = []
    baselines = reference(model_dir, tuple(tuple(ids) for ids in chunks))
    with tempfile.NamedTemporaryFile(suffix=".npy") as file:
        for ids, baseline in zip(chunks, baselines, strict=True):
            save_logits(ids[:-1], file.name)
            theirs = log_softmax(numpy.load(file.name), axis=-1)
            means.append(float((numpy.exp(baseline) * (baseline - theirs)).sum(-1).mean()))
    return statistics.mean(means)
