"""Reads the TOML file that names the peers."""

import sys
from collections.abc import Callable
from pathlib import Path

import tomllib
from contender import Contender, Server, Setup
from rows import ROWS, Row

from peers.library import Library
from peers.llama import Llama


class Running(Server):
    """A server that someone else started."""

    def __init__(self, setup: Setup, url: str, speculate: bool = False) -> None:
        super().__init__(setup)
        self.address, self.speculate = url, speculate

    def runs(self, row: Row) -> bool:
        return row.kind == "chat" if self.speculate else super().runs(row)

    def handicap(self, row: Row) -> str:
        return "over HTTP" if row.kind in ("prefill", "decode") else ""

    def start(self, row: Row) -> str:
        return self.address


KINDS: dict[str, Callable[..., Contender]] = {"llama": Llama, "library": Library, "url": Running}


def read_peers(file: Path, setup: Setup) -> dict[str, Contender]:
    """A table's keys are `kind`, its class's arguments, and `methods` or `rows` to limit it."""
    peers = {}
    for name, table in tomllib.loads(file.read_text()).items():
        kind = table.pop("kind", None)
        if kind not in KINDS:
            sys.exit(f"error: {file}: the kind of {name} must be one of {', '.join(KINDS)}")
        rows = table.pop("rows", list(ROWS))
        if unknown := set(rows) - ROWS.keys():
            sys.exit(f"error: {file}: {name} has unknown rows: {', '.join(sorted(unknown))}")
        if setup.method in table.pop("methods", [setup.method]):
            try:
                peers[name] = KINDS[kind](setup, **table)
            except TypeError as error:
                sys.exit(f"error: {file}: {name}: {error}")
            peers[name].rows = rows
    return peers
