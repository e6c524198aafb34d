"""Makes the requests of a row, and the text that is scored."""

import json
import random
import re
from functools import cached_property
from pathlib import Path

from rows import Row
from traces import Request
from transformers import AutoTokenizer

CHUNK = 512
PROMPTS = Path(__file__).with_name("prompts.jsonl")


class Workload:
    def __init__(self, model_dir: str, text: Path, chunks: int, chats: int, folder: Path) -> None:
        self.tokenizer = AutoTokenizer.from_pretrained(model_dir)
        self.chats = chats
        ids = self.encode(text.read_text()[: 16 * CHUNK * (chunks + 2)])
        if len(ids) < CHUNK * (chunks + 1):
            raise SystemExit(f"error: {text} is too short for {chunks} chunks")
        self.chunks = [ids[i * CHUNK : (i + 1) * CHUNK] for i in range(chunks)]
        # Cut short, or a program that tokenizes the whole file first would be timed on that.
        self.text = folder / "text.txt"
        self.text.write_text(self.decode(ids[: CHUNK * (chunks + 1)]))

    def encode(self, text: str) -> list[int]:
        return list(self.tokenizer.encode(text, add_special_tokens=False, verbose=False))

    def decode(self, ids: list[int]) -> str:
        return str(self.tokenizer.decode(ids))

    @cached_property
    def words(self) -> list[int]:
        """Tokens that encode to themselves in any order, so that a prompt's length is exact."""
        texts = {id: self.decode([id]) for id in range(min(len(self.tokenizer), 8192))}
        words = {id: text for id, text in texts.items() if re.fullmatch(" [a-z]+", text)}
        return [id for id, text in words.items() if self.encode(text) == [id]]

    def requests(self, row: Row) -> list[Request]:
        """Lengths and the shared prefix are the same at each call. No cache holds the rest."""
        if row.kind == "chat":
            return self.chat_requests(row.topic)
        lengths = random.Random(0)

        def draw(mean: int) -> list[int]:
            steps = [(2 * i + 1) / row.requests - 1 for i in range(row.requests)]
            return lengths.sample([round(mean * (1 + row.spread * it)) for it in steps], len(steps))

        shared = random.Random(0).choices(self.words, k=row.shared_tokens)
        prompts = [shared + random.choices(self.words, k=n) for n in draw(row.prompt_tokens)]
        return [
            Request(self.decode(ids), ids, outputs, ignore_eos=True)
            for ids, outputs in zip(prompts, draw(row.output_tokens), strict=True)
        ]

    def chat_requests(self, topic: str) -> list[Request]:
        lines = [json.loads(line) for line in PROMPTS.read_text().splitlines()]
        requests = []
        for line in [it for it in lines if it["kind"] == topic][: self.chats]:
            prompt = self.tokenizer.apply_chat_template(
                [{"role": "user", "content": line["prompt"]}],
                tokenize=False,
                add_generation_prompt=True,
            )
            requests.append(Request(prompt, self.encode(prompt), line["max_tokens"], False))
        return requests
