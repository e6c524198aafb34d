"""Runs in a peer's environment: drives its engine for each line of JSON on standard input."""

import itertools
import json
import os
import sys
import time
from collections.abc import Callable, Iterable
from typing import Any, Protocol

import numpy
from traces import Request

SCORED = 255  # Predictions at the end of each chunk, as in llama-perplexity.
KEYS = itertools.count()

Progress = tuple[int, list[int], bool]  # A request's key, its new tokens, and whether it is done.


class Engine(Protocol):
    def add(self, key: int, request: Request) -> None: ...

    def step(self) -> Iterable[Progress]: ...


def drive(engine: Engine, requests: list[Request], clients: int) -> list[dict[str, Any]]:
    """Each client sends its next request when its last one is done."""
    replies: dict[int, dict[str, Any]] = {}
    active = 0
    while requests or active:
        while requests and active < clients:
            key = next(KEYS)
            replies[key] = {"sent": time.perf_counter(), "arrivals": [], "ids": []}
            engine.add(key, requests.pop(0))
            active += 1
        progress = list(engine.step())
        now = time.perf_counter()
        for key, ids, done in progress:
            replies[key]["ids"] += ids
            replies[key]["arrivals"] += [now] * len(ids)
            active -= done
    return list(replies.values())


def work(load: Callable[[str, int, dict[str, Any]], Any]) -> None:
    answers = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)  # The libraries log to standard output.
    engine = load(*json.loads(sys.argv[1]))
    for question in map(json.loads, sys.stdin):
        answer = []
        if "requests" in question:
            requests = [Request(**it) for it in question["requests"]]
            answer = drive(engine, requests, question["clients"])
        else:
            numpy.save(question["file"], engine.logits(question["ids"]))
        print(json.dumps(answer), file=answers, flush=True)
