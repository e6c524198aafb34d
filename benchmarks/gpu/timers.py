"""Programs that stay loaded and time some work for each line, so that they can take turns."""

import itertools
import subprocess
from collections.abc import Iterable, Sequence
from pathlib import Path

PROGRAMS = Path(__file__).parent / "bin"


class Timer:
    def __init__(self, *command: object) -> None:
        pipe = subprocess.PIPE
        self.process = subprocess.Popen(list(map(str, command)), stdin=pipe, stdout=pipe, text=True)

    def answer(self) -> float:
        assert self.process.stdout
        if not (line := self.process.stdout.readline()):
            raise SystemExit(f"error: {self.process.args!r} failed")
        return float(line)

    def ask(self, *numbers: int) -> float:
        print(*numbers, file=self.process.stdin, flush=True)
        return self.answer()

    def close(self) -> None:
        self.process.communicate()


def assay(program: str, *switches: str, **flags: object) -> Timer:
    words = [word for name, value in flags.items() for word in (f"--{name}", value)]
    return Timer(PROGRAMS / program, "--hardware_platform", "cuda", *switches, *words)


def print_table(heading: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    print()
    for cells in itertools.chain([heading, ["---"] * len(heading)], rows):
        print("|", " | ".join(map(str, cells)), "|", flush=True)
