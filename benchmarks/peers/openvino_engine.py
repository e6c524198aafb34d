"""OpenVINO GenAI's continuous batching.

Settings: `properties` of the CPU device, `scheduler` fields, and `lookup` fields of the generation
config, which turn prompt lookup on.
"""

from collections.abc import Iterator
from functools import cached_property
from typing import Any

import numpy
import openvino
import openvino_genai as genai
from traces import Request

from peers.worker import SCORED, Progress, work


class OpenVino:
    def __init__(self, model: str, threads: int, settings: dict[str, Any]) -> None:
        self.model = model
        self.properties = {"INFERENCE_NUM_THREADS": threads} | settings.get("properties", {})
        self.lookup = settings.get("lookup", {})
        scheduler = genai.SchedulerConfig()
        for name, value in settings.get("scheduler", {}).items():
            setattr(scheduler, name, value)
        properties = self.properties | ({"prompt_lookup": True} if self.lookup else {})
        self.pipeline = genai.ContinuousBatchingPipeline(model, scheduler, "CPU", properties)
        self.handles: dict[int, Any] = {}

    def add(self, key: int, request: Request) -> None:
        config = self.pipeline.get_config()
        config.update_generation_config(
            max_new_tokens=request.max_tokens, ignore_eos=request.ignore_eos, **self.lookup
        )
        ids = openvino.Tensor(numpy.array([request.ids], numpy.int64))
        self.handles[key] = self.pipeline.add_request(key, ids, config)

    def step(self) -> Iterator[Progress]:
        self.pipeline.step()
        for key, handle in list(self.handles.items()):
            ids = []
            while handle.can_read():
                ids += [id for it in handle.read().values() for id in it.generated_ids]
            done = handle.get_status() != genai.GenerationStatus.RUNNING
            if done:
                del self.handles[key]
            yield key, ids, done

    @cached_property
    def plain(self) -> Any:
        """The pipeline keeps its logits to itself."""
        file = f"{self.model}/openvino_model.xml"
        return openvino.Core().compile_model(file, "CPU", self.properties).create_infer_request()

    def logits(self, ids: list[int]) -> Any:
        self.plain.reset_state()
        inputs = {
            "input_ids": numpy.array([ids]),
            "attention_mask": numpy.ones((1, len(ids)), numpy.int64),
            "position_ids": numpy.arange(len(ids))[None],
            "beam_idx": numpy.zeros(1, numpy.int32),
        }
        return self.plain.infer(inputs)["logits"][0, -SCORED:]


if __name__ == "__main__":
    work(OpenVino)
