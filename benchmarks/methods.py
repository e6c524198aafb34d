"""Measures every method and cache type beside `none`, in interleaved runs, as Markdown tables."""

import json
import statistics
from collections.abc import Sequence
from pathlib import Path

from measuring import PROGRAMS, Assay, Work, common_arguments, flags, print_heading, print_row, run

Options = dict[str, object]

METHOD_WORK = [
    Work("Prefill", 1, 512, 0),
    Work("Decode", 1, 1, 128),
    Work("Decode, 8 sequences", 8, 32, 32),
]
CACHE_WORK = [Work("Prefill", 1, 512, 0), Work("Decode at depth 2,048", 1, 2048, 64)]


def ask(*arguments: object) -> str:
    return run(PROGRAMS / "assay", *arguments, "--json").stdout


def speeds(assay: Assay, work: Work, rows: dict[str, Options], rounds: int) -> dict[str, str]:
    """Each row's median rate, and its median ratio to the first row's in the same round."""
    rates = [[assay.speed(work, **options) for options in rows.values()] for _ in range(rounds)]
    return {
        name: f"{statistics.median(each[i] for each in rates):.0f} "
        f"({statistics.median(each[i] / each[0] for each in rates):.2f})"
        for i, name in enumerate(rows)
    }


def print_table(
    assay: Assay,
    rows: dict[str, Options],
    works: Sequence[Work],
    rounds: int,
    text: Path,
    chunks: int,
) -> None:
    columns = [speeds(assay, work, rows, rounds) for work in works]
    print_heading("Name", "Bits", "Cache bytes a token", "Mean KL", *(work.name for work in works))
    for name, options in rows.items():
        plan = json.loads(ask("check", *flags(**{"model_dir": assay.model_dir} | options)))
        layers = [matrix for matrix in plan["matrices"] if ".layers." in matrix["name"]]
        weights = sum(matrix["shape"][0] * matrix["shape"][1] for matrix in layers)
        print_row(
            f"`{name}`",
            f"{8 * sum(matrix['bytes'] for matrix in layers) / weights:.2f}",
            plan["cache_bytes"] // plan["cache_tokens"],
            f"{assay.mean_kl(text, chunks, baseline_dir=assay.model_dir, **options):.4f}",
            *(column[name] for column in columns),
        )


def main() -> None:
    parser = common_arguments("./dev bench-methods", __doc__)
    parser.add_argument("--awq_dir", type=Path, help="the same model as AutoAWQ wrote it")
    options = parser.parse_args()
    assay = Assay(options.model_dir, options.threads, options.cpu_isa)

    methods: dict[str, Options] = {
        method["name"]: {"quant_type": method["name"]} for method in json.loads(ask("methods"))
    }
    if options.awq_dir:
        methods["awq"]["model_dir"] = options.awq_dir
    else:
        del methods["awq"]
    print_table(assay, methods, METHOD_WORK, options.rounds, options.text, options.chunks)

    caches: dict[str, Options] = {it: {"llm_kv_type": it} for it in ("None", "int8kv", "int4kv")}
    print_table(assay, caches, CACHE_WORK, options.rounds, options.text, options.chunks)


if __name__ == "__main__":
    main()
