"""What assay and every peer have in common: they serve requests, and give a row's figures."""

import itertools
import json
import sys
import tempfile
from abc import ABC, abstractmethod
from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path

from measuring import Assay, flags, run
from rows import ROWS, Row
from traces import Figures, Request, Trace, figures
from workload import Workload


@dataclass(frozen=True)
class Setup:
    assay: Assay
    method: str
    workload: Workload


class Contender(ABC):
    """Loads its model when it is first needed, and keeps it until `close`."""

    def __init__(self, setup: Setup) -> None:
        self.setup = setup
        self.rows = list(ROWS)  # Those it is entered for.
        self.resources = ExitStack()

    @abstractmethod
    def send(self, row: Row, requests: list[Request]) -> list[Trace]: ...

    def runs(self, row: Row) -> bool:
        return row.kind != "eval"

    def handicap(self, row: Row) -> str:
        """How its interface differs from assay's on this row, if it does."""
        return ""

    def measure(self, row: Row) -> Figures:
        requests = self.setup.workload.requests(row)
        traces = self.send(row, requests)
        asked, got = sum(it.max_tokens for it in requests), sum(it.tokens for it in traces)
        if row.kind != "chat" and got != asked:
            sys.exit(f"error: {row.name}: asked for {asked} tokens, but got {got}")
        return figures(row, traces)

    def warm_up(self, row: Row) -> None:
        """Leaves any shared prefix in the cache of every slot, as a server in use has it."""
        short = replace(row, kind="serve", prompt_tokens=8, output_tokens=4, requests_each=1)
        self.send(row, self.setup.workload.requests(short))

    def quality(self) -> Figures:
        """`kl` and `bytes`, as far as they can be had."""
        return {}

    def end_row(self) -> None:
        self.close()

    def close(self) -> None:
        self.resources.close()


class Server(Contender):
    """Speaks OpenAI's API, and is put under load by `assay bench serve`."""

    url = ""

    @abstractmethod
    def start(self, row: Row) -> str:
        """Returns the URL of a server that suits the row."""

    def close(self) -> None:
        super().close()
        self.url = ""

    def send(self, row: Row, requests: list[Request]) -> list[Trace]:
        if not self.url:
            self.url = self.start(row)
            self.warm_up(row)
        assay = self.setup.assay
        with tempfile.TemporaryDirectory() as folder:
            dataset, result = Path(folder, "prompts.jsonl"), Path(folder, "result.json")
            lines = [{"prompt": it.prompt, "output_tokens": it.max_tokens} for it in requests]
            dataset.write_text("".join(json.dumps(line) + "\n" for line in lines))
            load = flags(
                base_url=self.url,
                tokenizer=assay.model_dir,
                dataset_name="custom",
                dataset_path=dataset,
                custom_output_len=-1,
                num_prompts=len(requests),
                max_concurrency=row.clients,
                temperature=0,
                result_filename=result,
            )
            load += ["--skip-chat-template", "--disable-shuffle", "--save-detailed"]
            load += ["--ignore-eos"] * requests[0].ignore_eos
            run(assay.program, "bench", "serve", *load)
            report = json.loads(result.read_text())
        if report["failed"]:
            sys.exit(f"error: requests to {self.url} failed: {report['failure_causes']}")
        keys = ("start_times", "ttfts", "itls", "output_lens", "generated_texts")
        return [
            Trace(sent, list(itertools.accumulate(gaps, initial=sent + wait)), tokens, text)
            for sent, wait, gaps, tokens, text in zip(*(report[key] for key in keys), strict=True)
        ]
