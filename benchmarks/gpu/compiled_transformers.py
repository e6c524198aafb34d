"""Decodes with transformers and torch.compile. Speaks as `assay_speed --more` does."""

import itertools
import statistics
import sys
import time

import torch
from transformers import AutoModelForCausalLM, StaticCache


class Clock:
    """A streamer: `generate` hands it the prompt and then each step's tokens, on the host."""

    def __init__(self) -> None:
        self.times: list[float] = []

    def put(self, tokens: torch.Tensor) -> None:
        self.times.append(time.perf_counter())

    def end(self) -> None:
        pass


def main(folder: str, sequences: int, prompt_tokens: int, decode_tokens: int) -> None:
    model = AutoModelForCausalLM.from_pretrained(folder, dtype=torch.bfloat16, device_map="cuda")
    prompts = torch.randint(256, (sequences, prompt_tokens), device=model.device)
    # With this cache, `generate` compiles the step and replays it as a CUDA graph.
    cache = StaticCache(model.config, max_cache_len=prompt_tokens + decode_tokens + 1)
    model.generation_config.eos_token_id = None
    for _ in itertools.chain(["warm-up"], sys.stdin):
        clock = Clock()
        cache.reset()
        model.generate(
            prompts,
            attention_mask=torch.ones_like(prompts),
            past_key_values=cache,
            max_new_tokens=decode_tokens + 1,
            do_sample=False,
            streamer=clock,
        )
        assert torch._dynamo.utils.counters["stats"]["unique_graphs"], "nothing was compiled"
        steps = [after - before for before, after in itertools.pairwise(clock.times[1:])]
        print(sequences / statistics.median(steps), flush=True)


if __name__ == "__main__":
    main(sys.argv[1], *map(int, sys.argv[2:]))
