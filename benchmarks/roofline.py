"""The most tokens a second that the machine's bandwidth and arithmetic allow."""

import json
import math
import re

from measuring import Assay, flags, run
from rows import Row
from transformers import AutoConfig


class Roofline:
    """A step takes the longer of reading its weights and cache, and of its products at peak."""

    def __init__(self, assay: Assay, method: str) -> None:
        self.assay = assay
        self.peak = "bf16_ops_per_second" if method == "none" else "int8_ops_per_second"
        plan = assay.plan(quant_type=method)
        config = AutoConfig.from_pretrained(assay.model_dir)
        layers = [it for it in plan["matrices"] if ".layers." in it["name"]]
        self.weight_bytes: int = plan["weight_bytes"]
        self.token_bytes: int = plan["cache_bytes"] // plan["cache_tokens"]
        # A step reads the head, but of a separate embedding only a few rows.
        embedding = sum(it["bytes"] for it in plan["matrices"] if "embed_tokens" in it["name"])
        self.read_bytes: int = self.weight_bytes - (0 if config.tie_word_embeddings else embedding)
        self.layer_ops: int = 2 * sum(math.prod(it["shape"]) for it in layers)
        # Of a prompt, the last layer needs only keys and values.
        last = [it for it in layers if f".layers.{config.num_hidden_layers - 1}." in it["name"]]
        unneeded = [it for it in last if not re.search("[kv]_proj", it["name"])]
        self.prompt_ops: int = self.layer_ops - 2 * sum(math.prod(it["shape"]) for it in unneeded)
        self.prompt_layers: float = 1 - 1 / config.num_hidden_layers
        self.head_ops: int = 2 * config.vocab_size * config.hidden_size
        self.pair_ops: int = 4 * sum(it["shape"][0] for it in layers if "q_proj" in it["name"])

    def rate(self, row: Row) -> float:
        """Measures the machine anew, since its bandwidth drifts."""
        own, shared = row.prompt_tokens, row.shared_tokens
        depth = own + row.output_tokens / 2
        step_bytes = self.read_bytes + self.token_bytes * (shared + row.clients * depth)
        probe = flags(threads=self.assay.threads, bytes=round(step_bytes))
        probe += flags(cpu_isa=self.assay.cpu_isa) if self.assay.cpu_isa else []
        limits: dict[str, float] = json.loads(
            run(self.assay.programs / "assay_limits", *probe).stdout
        )

        def seconds(read: float, ops: float, pairs: float) -> float:
            halves = ("int16_ops_per_second", "bf16_ops_per_second")  # For keys, and for values.
            attention = sum(pairs * self.pair_ops / 2 / limits[peak] for peak in halves)
            return max(read / limits["read_bytes_per_second"], ops / limits[self.peak] + attention)

        prefill = seconds(
            self.read_bytes,
            self.prompt_ops * row.requests * own,
            self.prompt_layers * row.requests * own * (shared + own / 2),
        )
        step = seconds(
            step_bytes,
            row.clients * (self.layer_ops + self.head_ops),
            row.clients * (shared + depth),
        )
        if row.kind == "prefill":
            return own / prefill
        if row.kind == "decode":
            return row.clients / step
        outputs = row.requests * row.output_tokens
        return outputs / (prefill + step * (outputs - row.requests) / row.clients)
