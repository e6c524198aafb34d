"""What has been measured of one model. It is saved as it grows, so that partial runs add up."""

import json
import statistics
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Self, TypedDict

from traces import Figures


class Pairs(TypedDict):
    """A row's interleaved runs. `ours` may also have `roofline` and `plain` rates."""

    peer: str
    handicap: str
    ours: list[Figures]
    theirs: list[Figures]


@dataclass
class Results:
    """Each table is keyed by method first."""

    model: str
    conditions: str
    quality: dict[str, dict[str, Figures]] = field(default_factory=dict)
    screening: dict[str, dict[str, dict[str, float]]] = field(default_factory=dict)
    pairs: dict[str, dict[str, Pairs]] = field(default_factory=dict)
    footprint: dict[str, Figures] = field(default_factory=dict)

    @classmethod
    def read(cls, file: Path) -> Self:
        return cls(**json.loads(file.read_text()))

    def save(self, file: Path) -> None:
        partial = file.with_suffix(".partial")
        partial.write_text(json.dumps(asdict(self), indent=1) + "\n")
        partial.replace(file)


def median(runs: list[Figures], figure: str) -> float:
    return statistics.median(it[figure] for it in runs)


def ratios(pairs: Pairs) -> list[float]:
    return [a["rate"] / b["rate"] for a, b in zip(pairs["ours"], pairs["theirs"], strict=True)]
