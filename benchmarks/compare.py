"""Measures assay beside ik_llama.cpp, in interleaved runs, and prints Markdown tables."""

import json
import re
import statistics
import subprocess
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from measuring import Assay, Work, common_arguments, print_heading, print_row, run

PEER_TYPES = {"none": "BF16", "q8": "Q8_0", "q4": "Q4_0"}


WORK = [
    Work("prefill, 512 tokens", 1, 512, 0),
    Work("prefill, 4,096 tokens", 1, 4096, 0),
    Work("decode, 1 sequence", 1, 1, 128),
    Work("decode at depth 2,048", 1, 2048, 32),
    Work("decode, 8 sequences", 8, 32, 32),
    Work("decode, 32 sequences", 32, 32, 32),
]


@dataclass(frozen=True)
class Peer:
    """Weights are repacked at load (-rtr), its fastest setting; flash attention is its default."""

    programs: Path
    ggufs: Path
    threads: int

    def run(
        self, program: str, method: str, *arguments: object
    ) -> subprocess.CompletedProcess[str]:
        gguf = self.ggufs / f"{PEER_TYPES[method]}.gguf"
        with tempfile.TemporaryDirectory() as logs:
            return run(
                self.programs / program, "-m", gguf, "-t", self.threads, *arguments, cwd=logs
            )

    def speed(self, method: str, work: Work) -> float:
        prompt, decode = work.prompt_tokens, work.decode_tokens
        # Each test runs twice and the first is a warm-up, as it is for assay.
        if work.sequences > 1:
            batches = f"{work.sequences},{work.sequences}"
            shape = ["-npp", prompt, "-ntg", decode, "-npl", batches]
            context = work.sequences * (prompt + decode)
            log = self.run("llama-batched-bench", method, "-rtr", "-c", context, *shape).stderr
            return float(re.findall(r"^\|.*", log, re.MULTILINE)[-1].split("|")[8])
        test = ["-p", 0, "-gp", f"{prompt},{decode}"] if decode else ["-p", prompt]
        report = self.run("llama-bench", method, "-rtr", 1, "-r", 2, "-o", "json", "-n", 0, *test)
        return float(json.loads(report.stdout)[0]["samples_ts"][-1])

    def divergences(self, methods: Sequence[str], text: Path, chunks: int) -> dict[str, float]:
        with tempfile.TemporaryDirectory() as folder:
            common = ["-rtr", "-c", 512, "--kl-divergence-base", Path(folder) / "logits"]
            self.run("llama-perplexity", "none", *common, "-f", text, "--chunks", chunks)
            reports = [self.run("llama-perplexity", m, *common, "--kl-divergence") for m in methods]
        means = [float(re.findall(r"Mean\s+KLD:\s+(\S+)", it.stdout)[0]) for it in reports]
        return dict(zip(methods, means, strict=True))


def compare_quality(assay: Assay, peer: Peer, methods: list[str], text: Path, chunks: int) -> None:
    quantized = [method for method in methods if method != "none"]
    print_heading("Method", "Mean KL", "Peer's type", "Peer's mean KL", "Ratio")
    for method, theirs in peer.divergences(quantized, text, chunks).items():
        ours = assay.mean_kl(text, chunks, quant_type=method)
        print_row(
            method, f"{ours:.4f}", PEER_TYPES[method], f"{theirs:.4f}", f"{ours / theirs:.2f}"
        )


def compare_speed(assay: Assay, peer: Peer, methods: list[str], rounds: int) -> None:
    print_heading("Method", "Work", "assay, tokens/s", "Peer, tokens/s", "Ratio (range)")
    for method in methods:
        for work in WORK:
            pairs = [
                (assay.speed(work, quant_type=method), peer.speed(method, work))
                for _ in range(rounds)
            ]
            ours, theirs = (statistics.median(rates) for rates in zip(*pairs, strict=True))
            ratios = [a / b for a, b in pairs]
            ratio = f"**{statistics.median(ratios):.2f}** ({min(ratios):.2f}-{max(ratios):.2f})"
            print_row(method, work.name, f"{ours:.0f}", f"{theirs:.0f}", ratio)


def main() -> None:
    parser = common_arguments("./dev bench", __doc__)
    parser.add_argument(
        "--peer", type=Path, required=True, help="the folder of llama-bench, built for the same ISA"
    )
    parser.add_argument(
        "--ggufs", type=Path, required=True, help="the model as BF16.gguf, Q8_0.gguf and Q4_0.gguf"
    )
    parser.add_argument("--methods", nargs="+", choices=PEER_TYPES, default=["q8", "q4"])
    options = parser.parse_args()

    assay = Assay(options.model_dir, options.threads, options.cpu_isa)
    peer = Peer(options.peer.resolve(), options.ggufs.resolve(), options.threads)
    compare_quality(assay, peer, options.methods, options.text.resolve(), options.chunks)
    compare_speed(assay, peer, options.methods, options.rounds)


if __name__ == "__main__":
    main()
