"""Large matrix products beside cuBLAS, as PyTorch calls it."""

import statistics
from collections.abc import Callable
from contextlib import closing
from functools import partial

import torch
from timers import assay, print_table
from triton.testing import do_bench

SHAPES = [(6144, 4096), (28672, 4096), (4096, 14336)]  # Llama-3-8B's qkv, gate_up and down.
TOKENS = [512, 4096]
ROUNDS = 3


def cublas(method: str, tokens: int, rows: int, columns: int) -> Callable[[], object]:
    """Its inputs are rounded already, and its floating-point outputs are bfloat16."""
    left, right = (torch.randn(it, columns, device="cuda") for it in (tokens, rows))
    if method == "BF16":
        return partial(torch.mm, left.bfloat16(), right.bfloat16().T)
    if method == "w8a8":
        return partial(torch._int_mm, (30 * left).char(), (30 * right).char().T)
    one, fp8 = torch.ones((), device="cuda"), torch.float8_e4m3fn
    left, right = (100 * left).to(fp8), (100 * right).to(fp8)
    return partial(torch._scaled_mm, left, right.T, one, one, out_dtype=torch.bfloat16)


def compare(method: str, rows: int, columns: int) -> list[list[object]]:
    table: list[list[object]] = []
    with closing(assay("assay_products", quant_type=method, rows=rows, columns=columns)) as ours:
        for tokens in TOKENS:
            theirs = cublas(method, tokens, rows, columns)
            pairs = [
                (ours.ask(tokens), do_bench(theirs, return_mode="median") / 1e3)
                for _ in range(ROUNDS)
            ]
            operations = 2 * tokens * rows * columns / 1e12
            rates = [f"{operations / statistics.median(it):.0f}" for it in zip(*pairs, strict=True)]
            share = statistics.median(other / own for own, other in pairs)
            table.append([method, f"{rows} x {columns}", tokens, *rates, f"{share:.0%}"])
    return table


if __name__ == "__main__":
    print_table(
        ["Method", "Matrix", "Tokens", "assay, Top/s", "cuBLAS, Top/s", "Share"],
        [
            row
            for method in ("BF16", "w8a8", "fp8w8a8-pt")
            for shape in SHAPES
            for row in compare(method, *shape)
        ],
    )
