"""ONNX Runtime GenAI's generator. A batch runs to its end before the next one starts.

Settings are session options.
"""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy
import onnxruntime_genai as genai
from traces import Request

from peers.worker import SCORED, Progress, work


class Onnx:
    def __init__(self, model: str, threads: int, settings: dict[str, Any]) -> None:
        config = genai.Config(model)
        session = {"intra_op_num_threads": threads} | settings
        config.overlay(json.dumps({"model": {"decoder": {"session_options": session}}}))
        self.model = genai.Model(config)
        self.pad = json.loads(Path(model, "genai_config.json").read_text())["model"]["pad_token_id"]
        self.waiting: dict[int, Request] = {}
        self.steps: Iterator[list[Progress]] = iter(())

    def generator(self, **search: int) -> Any:
        parameters = genai.GeneratorParams(self.model)
        parameters.set_search_options(do_sample=False, **search)
        return genai.Generator(self.model, parameters)

    def add(self, key: int, request: Request) -> None:
        self.waiting[key] = request

    def step(self) -> list[Progress]:
        if progress := next(self.steps, None):
            return progress
        self.steps, self.waiting = self.generate(self.waiting), {}
        return next(self.steps)

    def generate(self, batch: dict[int, Request]) -> Iterator[list[Progress]]:
        requests = list(batch.values())
        width, steps = max(len(it.ids) for it in requests), max(it.max_tokens for it in requests)
        length = width + steps
        generator = self.generator(
            batch_size=len(batch), max_length=length, min_length=length * requests[0].ignore_eos
        )
        padded = [it.ids + [self.pad] * (width - len(it.ids)) for it in requests]
        generator.append_tokens(numpy.array(padded, numpy.int32))
        for count in range(1, steps + 1):
            generator.generate_next_token()
            ended = generator.is_done()
            yield [
                (key, [int(id)], ended or count == request.max_tokens)
                for (key, request), id in zip(
                    batch.items(), generator.get_next_tokens(), strict=True
                )
                if count <= request.max_tokens
            ]
            if ended:
                return

    def logits(self, ids: list[int]) -> Any:
        """A token at a time, since the fastest export computes only the last position's."""
        generator = self.generator(max_length=len(ids) + 1)
        generator.append_tokens(numpy.array(ids[:-SCORED], numpy.int32))
        rows = []
        for id in ids[-SCORED:]:
            generator.append_tokens(numpy.array([id], numpy.int32))
            rows.append(generator.get_logits().ravel().copy())
        return numpy.stack(rows)


if __name__ == "__main__":
    work(Onnx)
