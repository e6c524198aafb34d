"""Checks that `assay bench serve` and `vllm bench serve` measure one assay server alike.

They run at the same time, with equal loads, since a machine's speed drifts by more between two runs
than they may differ.
"""

import argparse
import itertools
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from measuring import PROGRAMS, Assay, flags, print_heading, print_row, run

ASSAY = PROGRAMS / "assay"
FIGURES = ["output_throughput", "mean_ttft_ms", "mean_tpot_ms", "median_itl_ms", "mean_e2el_ms"]
CHAT = flags(backend="openai-chat", endpoint="/v1/chat/completions")

# No two runs share a seed, so none finds its prompts in the prefix cache.
SEEDS = itertools.count(1)

Result = dict[str, float]


def read_result(file: Path) -> Result:
    result: Result = json.loads(file.read_text())
    if result["failed"]:
        sys.exit(f"error: {result['failed']} requests of {file.stem} failed")
    return result


def measure(vllm: Path, folder: Path, load: list[object], delay: float) -> tuple[Result, Result]:
    """assay starts `delay` seconds after vLLM's first request, so that they take turns."""

    def command(program: Path, file: Path) -> list[str]:
        own = flags(seed=next(SEEDS), result_filename=file)
        return [str(word) for word in (program, "bench", "serve", "--save-result", *own, *load)]

    ours, theirs = folder / "assay.json", folder / "vllm.json"
    with subprocess.Popen(
        command(vllm, theirs), stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True
    ) as peer:
        if not any("Maximum request concurrency" in line for line in peer.stdout or []):
            sys.exit("error: vLLM did not start")
        time.sleep(delay)
        run(*command(ASSAY, ours))
        peer.communicate()
    return read_result(ours), read_result(theirs)


def ratio(pairs: list[tuple[Result, Result]], figure: str) -> str:
    ratios = [ours[figure] / theirs[figure] for ours, theirs in pairs]
    return f"{statistics.median(ratios):.3f} ({min(ratios):.2f} to {max(ratios):.2f})"


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--vllm", type=Path, required=True, help="the vllm executable")
    parser.add_argument("--model_dir", required=True)
    parser.add_argument("--quant_type", default="q8")
    parser.add_argument("--threads", type=int, required=True, help="leave a core for the clients")
    parser.add_argument("--rounds", type=int, default=3, help="pairs of runs for each load")
    parser.add_argument("--prompts", type=int, default=32, help="in each run")
    parser.add_argument("--rate", type=float, default=1, help="under half of what the server takes")
    return parser.parse_args()


def main() -> None:
    arguments = parse_arguments()
    os.environ |= {"VLLM_NO_USAGE_STATS": "1", "DO_NOT_TRACK": "1", "PYTHONUNBUFFERED": "1"}
    # Requests that end in one step would race to join the next, and TTFT would measure that race.
    staggered = flags(max_concurrency=4, request_rate=5, burstiness="inf")
    loads = {
        "one at a time": flags(max_concurrency=1),
        "4 at a time": staggered,
        "4 chats at a time": staggered + CHAT,
        # Even gaps, since the two programs would draw different random ones.
        f"{arguments.rate:g} a second": flags(request_rate=arguments.rate, burstiness="inf"),
    }
    assay = Assay(arguments.model_dir, arguments.threads, cpu_isa=None)
    # Children inherit their processors. A client that shared the server's would slow it down.
    processors = sorted(os.sched_getaffinity(0))
    os.sched_setaffinity(0, processors[: arguments.threads])
    with (
        tempfile.TemporaryDirectory() as folder,
        assay.serve(quant_type=arguments.quant_type) as (url, _),
    ):
        os.sched_setaffinity(0, processors[arguments.threads :])
        common = flags(
            base_url=url,
            model=arguments.model_dir,
            num_prompts=arguments.prompts,
            input_len=128,
            output_len=64,
            temperature=0,
            percentile_metrics="ttft,tpot,itl,e2el",
        )
        print("assay's figure over vLLM's: the median of the rounds, and their range.")
        print_heading("Load", *FIGURES, "Keys that assay lacks")
        for name, load in loads.items():
            pairs = [
                measure(arguments.vllm, Path(folder), common + load, delay=0.4 / arguments.rate)
                for _ in range(arguments.rounds)
            ]
            lacking = sorted(pairs[0][1].keys() - pairs[0][0].keys())
            print_row(name, *(ratio(pairs, it) for it in FIGURES), ", ".join(lacking) or "none")


if __name__ == "__main__":
    main()
