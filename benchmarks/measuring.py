"""What the benchmarks share: running assay, and printing Markdown tables."""

import argparse
import json
import re
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

PROGRAMS = Path(__file__).parents[1] / "build" / "release"


@dataclass(frozen=True)
class Work:
    name: str
    sequences: int
    prompt_tokens: int
    decode_tokens: int


def run(*command: object, cwd: str | None = None) -> subprocess.CompletedProcess[str]:
    words = [str(word) for word in command]
    result = subprocess.run(words, capture_output=True, text=True, errors="replace", cwd=cwd)
    if result.returncode != 0:
        sys.exit(f"error: {command[0]} failed:\n{result.stderr[-2000:]}")
    return result


def seconds(*command: object, cwd: str | None = None) -> float:
    start = time.perf_counter()
    run(*command, cwd=cwd)
    return time.perf_counter() - start


@contextmanager
def server(ready: str, *command: object) -> Iterator[tuple[re.Match[str], int]]:
    """Runs a server until its log matches `ready`, and yields the match and the process id."""
    words = [str(word) for word in command]
    with (
        tempfile.NamedTemporaryFile() as log,
        subprocess.Popen(words, stdout=log, stderr=log) as process,
    ):
        try:
            while not (found := re.search(ready, text := Path(log.name).read_text("latin-1"))):
                if process.poll() is not None:
                    sys.exit(f"error: {command[0]} failed:\n{text[-2000:]}")
                time.sleep(0.05)
            yield found, process.pid
        finally:
            process.kill()


def flags(**values: object) -> list[object]:
    return [word for name, value in values.items() for word in (f"--{name}", value)]


@dataclass(frozen=True)
class Assay:
    model_dir: str
    threads: int
    cpu_isa: str | None
    programs: Path = PROGRAMS

    @property
    def program(self) -> Path:
        return self.programs / "assay"

    def flags(self, **values: object) -> list[object]:
        common: dict[str, object] = {"model_dir": self.model_dir, "threads": self.threads}
        if self.cpu_isa:
            common["cpu_isa"] = self.cpu_isa
        return flags(**common | values)

    def plan(self, **values: object) -> Any:
        shape = flags(model_dir=self.model_dir, **values)
        return json.loads(run(self.program, "check", "--json", *shape).stdout)

    def evaluate(self, measure: str, text: Path, chunks: int, **values: object) -> Any:
        """Over the positions that llama-perplexity scores: 255 at the end of each chunk of 512."""
        scored = self.flags(dataset=text, skip_tokens=256, max_tokens=255 * chunks, **values)
        return json.loads(run(self.program, "eval", measure, "--json", *scored).stdout)

    def mean_kl(self, text: Path, chunks: int, **values: object) -> float:
        return float(self.evaluate("kl", text, chunks, **values)["mean_kl"])

    @contextmanager
    def serve(self, *switches: str, **values: object) -> Iterator[tuple[str, int]]:
        """Yields the URL and the process id."""
        command = [self.program, "serve", *switches, *self.flags(port=0, **values)]
        with server(r"listening on (\S+)\s", *command) as (found, process):
            yield found[1], process

    def speed(self, work: Work, **values: object) -> float:
        shape = self.flags(
            sequences=work.sequences,
            prompt_tokens=work.prompt_tokens,
            decode_tokens=work.decode_tokens,
            **values,
        )
        return float(run(self.programs / "assay_speed", *shape).stdout)


def print_row(*cells: object) -> None:
    print("|", " | ".join(str(cell) for cell in cells), "|", flush=True)


def print_heading(*cells: str) -> None:
    print()
    print_row(*cells)
    print_row(*["---"] * len(cells))


def common_arguments(command: str, summary: str) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog=command, description=summary)
    parser.add_argument("--model_dir", required=True)
    parser.add_argument("--text", type=Path, required=True, help="the text for KL")
    parser.add_argument("--chunks", type=int, default=32, help="of 512 tokens, for KL")
    parser.add_argument("--threads", type=int, required=True, help="at most the physical cores")
    parser.add_argument("--cpu_isa", help="for assay")
    parser.add_argument("--rounds", type=int, default=5, help="pairs of timed runs")
    return parser
