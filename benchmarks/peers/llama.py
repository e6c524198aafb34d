"""llama.cpp and its forks, through their own programs."""

import re
import shlex
import socket
import subprocess
import tempfile
import time
from pathlib import Path

from contender import Server, Setup
from measuring import run, server
from rows import Row
from traces import Figures
from workload import CHUNK

TYPES = {"none": "BF16", "q8": "Q8_0", "q4": "Q4_0"}


class Llama(Server):
    """`flags` go to every program. `speculate` holds llama-server's flags for speculation."""

    def __init__(
        self,
        setup: Setup,
        programs: str,
        models: str,
        flags: str = "",
        server_flags: str = "",
        speculate: str = "",
    ) -> None:
        super().__init__(setup)
        self.programs, self.models = Path(programs).resolve(), Path(models).resolve()
        self.flags, self.speculate = shlex.split(flags), shlex.split(speculate)
        self.server_flags = shlex.split(server_flags) + self.speculate

    def gguf(self, method: str) -> Path:
        return self.models / f"{TYPES[method]}.gguf"

    def command(self, program: str, method: str) -> list[object]:
        model = ["-m", self.gguf(method), "-t", self.setup.assay.threads]
        return [self.programs / program, *model, *self.flags]

    def run(
        self, program: str, method: str, *arguments: object
    ) -> subprocess.CompletedProcess[str]:
        with tempfile.TemporaryDirectory() as logs:
            return run(*self.command(program, method), *arguments, cwd=logs)

    def runs(self, row: Row) -> bool:
        return row.kind == "chat" or not self.speculate

    def start(self, row: Row) -> str:
        with socket.create_server(("127.0.0.1", 0)) as free:
            port = free.getsockname()[1]
        shape = ["--host", "127.0.0.1", "--port", port, "-np", row.clients, "-c", context(row)]
        command = [*self.command("llama-server", self.setup.method), *shape, *self.server_flags]
        self.resources.enter_context(server("all slots are idle|listening on", *command))
        return f"http://127.0.0.1:{port}"

    def measure(self, row: Row) -> Figures:
        if row.kind in ("prefill", "decode"):
            return {"rate": self.batched(row)}
        if row.kind == "eval":
            start = time.perf_counter()
            if row.topic == "kl":
                self.mean_kl()
            else:
                self.perplexity(self.setup.method)
            return {"rate": CHUNK * len(self.setup.workload.chunks) / (time.perf_counter() - start)}
        return super().measure(row)

    def batched(self, row: Row) -> float:
        # The program's own warm-up is brief, so short work runs twice.
        runs = 2 if row.prompt_tokens <= CHUNK else 1
        shape = ["-c", context(row), "-npp", row.prompt_tokens, "-ntg", row.output_tokens - 1]
        shape += ["-npl", ",".join([str(row.clients)] * runs)]
        report = self.run("llama-batched-bench", self.setup.method, *shape)
        cells = re.findall(r"^\| +\d.*", report.stdout + report.stderr, re.MULTILINE)[-1].split("|")
        return float(cells[6 if row.kind == "prefill" else 8])

    def perplexity(self, method: str, *arguments: object) -> str:
        workload = self.setup.workload
        text = ["-c", CHUNK, "-f", workload.text, "--chunks", len(workload.chunks)]
        report = self.run("llama-perplexity", method, *text, *arguments)
        return report.stdout + report.stderr

    def mean_kl(self) -> float:
        with tempfile.TemporaryDirectory() as folder:
            logits = ["--kl-divergence-base", Path(folder, "logits")]
            self.perplexity("none", *logits)
            report = self.perplexity(self.setup.method, *logits, "--kl-divergence")
        return float(re.findall(r"Mean\s+KLD:\s+(\S+)", report)[0])

    def quality(self) -> Figures:
        size: Figures = {"bytes": self.gguf(self.setup.method).stat().st_size, "sets_bar": True}
        return size if self.setup.method == "none" else size | {"kl": self.mean_kl()}


def context(row: Row) -> int:
    """Room for each client's longest request, in the multiples of 256 that a slot takes."""
    longest = row.shared_tokens + (1 + row.spread) * (row.prompt_tokens + row.output_tokens)
    return 2048 if row.kind == "chat" else row.clients * 256 * (int(longest) // 256 + 1)
