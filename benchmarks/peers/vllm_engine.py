"""vLLM's engine, without its HTTP server, which would compete for the same cores.

Settings are arguments of `vllm.LLM`.
"""

import os
from collections.abc import Iterator
from typing import Any

from traces import Request

from peers.worker import Progress, work


class Vllm:
    def __init__(self, model: str, threads: int, settings: dict[str, Any]) -> None:
        cores = sorted(os.sched_getaffinity(0))[:threads]
        os.environ.setdefault("VLLM_CPU_OMP_THREADS_BIND", ",".join(map(str, cores)))
        os.environ["VLLM_ENABLE_V1_MULTIPROCESSING"] = "0"
        import vllm  # It reads those variables.

        self.vllm = vllm
        self.engine = vllm.LLM(model, **settings).llm_engine

    def add(self, key: int, request: Request) -> None:
        sampling = self.vllm.SamplingParams(
            temperature=0,
            max_tokens=request.max_tokens,
            ignore_eos=request.ignore_eos,
            detokenize=False,
            output_kind=self.vllm.sampling_params.RequestOutputKind.DELTA,
        )
        self.engine.add_request(str(key), {"prompt_token_ids": request.ids}, sampling)

    def step(self) -> Iterator[Progress]:
        for output in self.engine.step():
            yield int(output.request_id), list(output.outputs[0].token_ids), output.finished


if __name__ == "__main__":
    work(Vllm)
