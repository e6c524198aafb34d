"""Requests, what became of them, and the figures that follow, whoever served them."""

import statistics
from dataclasses import dataclass

from rows import Row

Figures = dict[str, float]


@dataclass(frozen=True)
class Request:
    prompt: str
    ids: list[int]
    max_tokens: int
    ignore_eos: bool


@dataclass
class Trace:
    sent: float
    arrivals: list[float]  # Of each chunk, in seconds on the clock of `sent`.
    tokens: int
    text: str


def figures(row: Row, traces: list[Trace]) -> Figures:
    """`rate` is in tokens a second."""
    if row.kind == "chat":
        decoding = sum(it.arrivals[-1] - it.arrivals[0] for it in traces)
        return {"rate": sum(it.tokens - 1 for it in traces) / decoding}
    end = max(it.arrivals[-1] for it in traces)
    if row.kind == "decode":
        prefilled = max(it.arrivals[0] for it in traces)
        decoded = sum(it.tokens - sum(at <= prefilled for at in it.arrivals) for it in traces)
        return {"rate": decoded / (end - prefilled)}
    duration = end - min(it.sent for it in traces)
    if row.kind == "prefill":
        return {"rate": row.prompt_tokens / duration}
    waits = [it.arrivals[0] - it.sent for it in traces]
    return {
        "rate": sum(it.tokens for it in traces) / duration,
        "p99_ttft": statistics.quantiles(waits, n=100, method="inclusive")[-1],
    }
