"""A peer that is a Python library, run in a process of its own environment."""

import json
import os
import subprocess
import sys
import tempfile
from dataclasses import asdict
from pathlib import Path
from typing import IO, Any

from contender import Contender, Setup
from divergence import mean_kl
from rows import Row
from traces import Figures, Request, Trace

NO_TELEMETRY = {"DO_NOT_TRACK": "1", "VLLM_NO_USAGE_STATS": "1", "ORT_DISABLE_TELEMETRY": "1"}


class Library(Contender):
    """`models` has a folder for each method. `settings` go to the `engine`: see its file."""

    def __init__(
        self,
        setup: Setup,
        engine: str,
        python: str,
        models: str,
        settings: dict[str, Any] | None = None,
        env: dict[str, str] | None = None,
        speculate: bool = False,
    ) -> None:
        super().__init__(setup)
        self.engine, self.speculate = engine, speculate
        self.model = Path(models, setup.method).resolve()
        arguments = json.dumps([str(self.model), setup.assay.threads, settings or {}])
        self.command = [os.path.abspath(python), "-m", f"peers.{engine}_engine", arguments]
        self.env = os.environ | NO_TELEMETRY | (env or {})
        self.worker: tuple[subprocess.Popen[str], IO[str]] | None = None
        self.warm: set[Row] = set()

    def start(self) -> tuple[subprocess.Popen[str], IO[str]]:
        log = self.resources.enter_context(tempfile.TemporaryFile("w+", errors="replace"))  # noqa: SIM115
        pipe, root = subprocess.PIPE, Path(__file__).parents[1]
        process = subprocess.Popen(
            self.command, stdin=pipe, stdout=pipe, stderr=log, text=True, cwd=root, env=self.env
        )
        self.resources.enter_context(process)
        self.resources.callback(process.kill)
        return process, log

    def ask(self, **question: object) -> Any:
        process, log = self.worker = self.worker or self.start()
        assert process.stdin and process.stdout
        print(json.dumps(question), file=process.stdin, flush=True)
        if not (answer := process.stdout.readline()):
            log.seek(0)
            sys.exit(f"error: {self.engine} failed:\n{log.read()[-3000:]}")
        return json.loads(answer)

    def runs(self, row: Row) -> bool:
        return row.kind == "chat" if self.speculate else super().runs(row)

    def handicap(self, row: Row) -> str:
        return "no HTTP" if row.kind in ("serve", "chat") else ""

    def send(self, row: Row, requests: list[Request]) -> list[Trace]:
        replies = self.ask(clients=row.clients, requests=[asdict(it) for it in requests])
        decode = self.setup.workload.decode
        return [
            Trace(it["sent"], it["arrivals"], len(it["ids"]), decode(it["ids"])) for it in replies
        ]

    def measure(self, row: Row) -> Figures:
        # These libraries compile kernels for each new shape, which a short run would show.
        if row not in self.warm:
            self.warm.add(row)
            if row.kind in ("prefill", "decode") and row.prompt_tokens <= 512:
                super().measure(row)
            else:
                self.warm_up(row)
        return super().measure(row)

    def quality(self) -> Figures:
        assay, workload = self.setup.assay, self.setup.workload
        weights = [it for it in self.model.iterdir() if "tokenizer" not in it.name]
        size: Figures = {"bytes": sum(it.stat().st_size for it in weights)}
        if self.engine == "vllm":
            # vLLM hands out whole distributions too slowly, so assay runs its checkpoint.
            models = {"model_dir": self.model, "baseline_dir": assay.model_dir}
            return size | {"kl": assay.mean_kl(workload.text, len(workload.chunks), **models)}
        kl = mean_kl(assay.model_dir, workload.chunks, lambda ids, to: self.ask(ids=ids, file=to))
        return size | {"kl": kl}

    def end_row(self) -> None:
        """Stays loaded: it is slow to start, and suits every row."""

    def close(self) -> None:
        super().close()
        self.worker, self.warm = None, set()
