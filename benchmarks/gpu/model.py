"""An 8B model's speed beside the bandwidth roofline, and transformers with torch.compile."""

import json
import statistics
import subprocess
import sys
import tempfile
from contextlib import closing
from pathlib import Path

import torch
from random_model import write_model
from timers import PROGRAMS, Timer, assay, print_table
from triton.testing import do_bench

METHODS = ["none", "q8", "w8a8", "fp8w8a8-b128", "q4", "W4A16", "NVFP4"]
SEQUENCES = [1, 8, 64]
PROMPT_TOKENS, DECODE_TOKENS, PREFILL_TOKENS = 128, 64, 2048
ROUNDS = 3


def bandwidth() -> float:
    """Bytes a second: the better of reading and of copying."""
    data = torch.randn(1 << 30, device="cuda")
    copy = torch.empty_like(data)
    reading, copying = (do_bench(it) / 1e3 for it in (data.sum, lambda: copy.copy_(data)))
    return float(data.nbytes / min(reading, copying / 2))


def step_bytes(folder: Path, method: str) -> float:
    """What one token must read: the stored weights but for the embedding, and the cache."""
    command = [PROGRAMS / "assay", "check", "--json", "--model_dir", folder, "--quant_type", method]
    plan = json.loads(subprocess.check_output(list(map(str, command))))
    weights = sum(it["bytes"] for it in plan["matrices"] if "embed_tokens" not in it["name"])
    depth = PROMPT_TOKENS + DECODE_TOKENS / 2
    return float(weights + depth * plan["cache_bytes"] / plan["cache_tokens"])


def measure(folder: Path, method: str, peers: dict[int, Timer], limit: float) -> list[object]:
    cells: list[object] = [f"`{method}`"]
    with closing(assay("assay_speed", "--more", model_dir=folder, quant_type=method)) as ours:
        ours.answer()
        for count, peer in peers.items():
            work = (count, PROMPT_TOKENS, DECODE_TOKENS)
            pairs = [(ours.ask(*work), peer.ask(*work)) for _ in range(ROUNDS)]
            own, other = map(statistics.median, zip(*pairs, strict=True))
            ratio = statistics.median(a / b for a, b in pairs)
            if count == 1:
                cells.append(f"{own * step_bytes(folder, method) / limit:.0%}")
            cells.append(f"{own:.0f} / {other:.0f} = **{ratio:.2f}**")
        prefills = [ours.ask(1, PREFILL_TOKENS, 0) for _ in range(ROUNDS)]
    return [*cells, f"{statistics.median(prefills):.0f}"]


def main(folder: Path) -> None:
    limit = bandwidth()
    print(f"{torch.cuda.get_device_name()}, {limit / 1e9:.0f} GB/s", flush=True)
    write_model(folder)
    script = Path(__file__).with_name("compiled_transformers.py")
    peers = {  # Processes of their own compile side by side.
        it: Timer(sys.executable, script, folder, it, PROMPT_TOKENS, DECODE_TOKENS)
        for it in SEQUENCES
    }
    for peer in peers.values():
        peer.answer()
    print_table(
        [
            "Method",
            "Roofline",
            *(f"Decode, {it}: assay / bfloat16 peer" for it in SEQUENCES),
            "Prefill",
        ],
        (measure(folder, method, peers, limit) for method in METHODS),
    )
    for peer in peers.values():
        peer.close()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch))
