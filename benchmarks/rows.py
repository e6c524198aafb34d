"""The rows of the comparison: each one's work and target."""

from dataclasses import dataclass
from typing import Literal

Kind = Literal["serve", "prefill", "decode", "chat", "eval"]


@dataclass(frozen=True)
class Row:
    name: str
    kind: Kind
    target: float  # The least ratio to the fastest peer.
    clients: int = 1
    prompt_tokens: int = 0  # Of each request's own.
    output_tokens: int = 1
    shared_tokens: int = 0
    requests_each: float = 1
    spread: float = 0  # Lengths lie evenly within this share of their means.
    topic: str = ""  # A chat row's kind of prompt, or an eval row's measure.
    roofline_target: float = 0
    plain_target: float = 0  # The least ratio to assay without speculation.

    @property
    def requests(self) -> int:
        return round(self.clients * self.requests_each)


ROWS = {
    "serve-shared": Row(
        "Serving, 8 clients, shared prefix", "serve", 2.5, 8, 60, 128, 700, requests_each=2
    ),
    "serve-mixed": Row(
        "Serving, 32 clients, mixed", "serve", 2, 32, 112, 80, requests_each=1.5, spread=0.7
    ),
    "decode-8": Row("Decode, 8 sequences", "decode", 2, 8, 32, 33),
    "decode-32": Row("Decode, 32 sequences", "decode", 3, 32, 32, 33),
    "prefill-512": Row("Prefill, 512 tokens", "prefill", 2, 1, 512),
    "prefill-4096": Row("Prefill, 4,096 tokens", "prefill", 2, 1, 4096),
    "decode-1": Row("Decode, 1 sequence", "decode", 1, 1, 1, 65, roofline_target=0.9),
    "decode-deep": Row("Decode at depth 2,048", "decode", 1, 1, 2048, 33, roofline_target=0.9),
    "editing": Row("Speculation, editing", "chat", 2, topic="editing"),
    "extraction": Row("Speculation, extraction", "chat", 2, topic="extraction"),
    "summarising": Row("Speculation, summarising", "chat", 2, topic="summarising"),
    "open": Row("Speculation, open text", "chat", 0, topic="open", plain_target=0.97),
    "eval-kl": Row("`eval kl`", "eval", 3, topic="kl"),
    "eval-ppl": Row("`eval ppl`", "eval", 3, topic="ppl"),
}
