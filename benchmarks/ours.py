"""assay's side of the comparison."""

import re
import statistics
import time
from pathlib import Path

from contender import Server, Setup
from measuring import Work, seconds
from roofline import Roofline
from rows import ROWS, Row
from traces import Figures
from workload import CHUNK


class Ours(Server):
    def __init__(self, setup: Setup, speculate: bool = False) -> None:
        super().__init__(setup)
        self.switches = [] if speculate else ["--disable_speculation"]

    def start(self, row: Row) -> str:
        serving = self.setup.assay.serve(*self.switches, quant_type=self.setup.method)
        url, self.process = self.resources.enter_context(serving)
        return url

    def measure(self, row: Row) -> Figures:
        assay, method, workload = self.setup.assay, self.setup.method, self.setup.workload
        if row.kind in ("prefill", "decode"):
            work = Work(row.name, row.clients, row.prompt_tokens, row.output_tokens - 1)
            return {"rate": assay.speed(work, quant_type=method)}
        if row.kind == "eval":
            start = time.perf_counter()
            assay.evaluate(row.topic, workload.text, len(workload.chunks), quant_type=method)
            return {"rate": CHUNK * len(workload.chunks) / (time.perf_counter() - start)}
        return super().measure(row)

    def quality(self) -> Figures:
        assay, method, workload = self.setup.assay, self.setup.method, self.setup.workload
        size = {"bytes": assay.plan(quant_type=method)["weight_bytes"]}
        if method == "none":
            return size
        return size | {"kl": assay.mean_kl(workload.text, len(workload.chunks), quant_type=method)}

    def footprint(self, roofline: Roofline, rounds: int) -> Figures:
        """Seconds from start to exit for one token, and a server's peak after a long request."""
        assay, row = self.setup.assay, ROWS["decode-deep"]
        one = assay.flags(quant_type=self.setup.method, prompt="Hello", max_new_tokens=1)
        start = statistics.median(seconds(assay.program, "generate", *one) for _ in range(rounds))
        super().measure(row)
        status = Path(f"/proc/{self.process}/status").read_text()
        self.close()
        cache = roofline.token_bytes * (row.prompt_tokens + row.output_tokens)
        return {
            "start": start,
            "peak": 1024 * int(re.findall(r"VmHWM:\s+(\d+)", status)[0]),
            "bound": 1.15 * (roofline.weight_bytes + cache) + 64 * 2**20,
        }
