"""Prints results as Markdown tables."""

import statistics

from measuring import print_heading, print_row
from results import Pairs, Results, median, ratios
from rows import ROWS, Row
from traces import Figures

MIB = 2**20
MOST_KL = {"q8": 1.5, "q4": 1}


def cell(figures: Figures, name: str, form: str, unit: float = 1) -> str:
    return format(figures[name] / unit, form) if name in figures else ""


def rate(value: float) -> str:
    return f"{value:.0f}" if value >= 100 else f"{value:.1f}"


def verdict(target: str, met: bool) -> str:
    return f"{target}: {'met' if met else '**missed**'}"


def print_pairs(method: str, row: Row, pairs: Pairs, quality: dict[str, Figures]) -> None:
    ours, theirs, each = pairs["ours"], pairs["theirs"], ratios(pairs)
    ratio = statistics.median(each)
    our_cell, their_cell = rate(median(ours, "rate")), rate(median(theirs, "rate"))
    shares: Figures = {
        name: statistics.median(it["rate"] / it[name] for it in ours)
        for name in ("roofline", "plain")
        if name in ours[0]
    }
    targets = [verdict(f"{row.target:g}x", ratio >= row.target)] if row.target else []
    if row.kind == "serve":
        our_wait, their_wait = median(ours, "p99_ttft"), median(theirs, "p99_ttft")
        our_cell += f" (p99 TTFT {our_wait:.2f} s)"
        their_cell += f" ({their_wait:.2f} s)"
        if row.shared_tokens:
            targets.append(verdict("TTFT", our_wait <= their_wait))
    if row.kind == "chat":
        our_cell += f" ({shares['plain']:.2f} of plain)"
    if row.roofline_target:
        met = shares["roofline"] >= row.roofline_target
        targets.append(verdict(f"{row.roofline_target:.0%}", met))
    if row.plain_target:
        met = shares["plain"] >= row.plain_target
        targets.append(verdict(f"{row.plain_target:g} of plain", met))
    kls = [cell(quality.get(name, {}), "kl", ".4f") or "?" for name in ("assay", pairs["peer"])]
    print_row(
        method,
        row.name,
        our_cell,
        ", ".join(filter(None, (pairs["peer"], pairs["handicap"]))),
        their_cell,
        f"**{ratio:.2f}**" + f" ({min(each):.2f}-{max(each):.2f})" * (len(each) > 1),
        cell(shares, "roofline", ".0%"),
        " / ".join(kls),
        "; ".join(targets),
    )


def print_footprint(method: str, footprint: Figures) -> None:
    start, peak, bound = footprint["start"], footprint["peak"] / MIB, footprint["bound"] / MIB
    blank = [""] * 5
    print_row(method, "Start to first token", f"{start:.2f} s", *blank, verdict("1 s", start < 1))
    within = verdict(f"{bound:.0f} MiB", peak <= bound)
    print_row(method, "Peak memory", f"{peak:.0f} MiB", *blank, within)


def print_bar(method: str, quality: dict[str, Figures]) -> None:
    """The speeds count only at about the quality and size of llama.cpp's type of that width."""
    bars = {name: it for name, it in quality.items() if "sets_bar" in it and "kl" in it}
    if not bars:
        return
    name = min(bars, key=lambda it: bars[it]["kl"])
    for figure, label, unit, form, most in (
        ("kl", "Mean KL", 1, ".4f", MOST_KL[method]),
        ("bytes", "Weights, MB", 1e6, ".0f", 1),
    ):
        ours, theirs = (cell(it, figure, form, unit) for it in (quality["assay"], bars[name]))
        ratio = quality["assay"][figure] / bars[name][figure]
        target = verdict(f"at most {most:g}x", ratio <= most)
        print_row(method, label, ours, name, theirs, f"{ratio:.2f}", "", "", target)


def print_comparison(results: Results) -> None:
    names = ("assay, tokens/s", "Fastest peer", "Its tokens/s", "Ratio (range)", "Roofline")
    print_heading("Method", "Work", *names, "KL, assay / peer", "Target")
    for method, rows in results.pairs.items():
        for key, row in ROWS.items():
            if key in rows:
                print_pairs(method, row, rows[key], results.quality.get(method, {}))
        print_bar(method, results.quality.get(method, {}))
        if method in results.footprint:
            print_footprint(method, results.footprint[method])


def print_quality(results: Results) -> None:
    print_heading("Method", "Program", "Mean KL", "Weights, MB", "Greedy reply's likeness to BF16")
    for method, programs in results.quality.items():
        for name, it in programs.items():
            size, likeness = cell(it, "bytes", ".0f", 1e6), cell(it, "likeness", ".0%")
            print_row(method, name, cell(it, "kl", ".4f"), size, likeness)


def print_screening(results: Results) -> None:
    tables = results.screening
    peers = list(dict.fromkeys(p for rows in tables.values() for it in rows.values() for p in it))
    print_heading("Method", "Screening, tokens/s", *peers)
    for method, rows in tables.items():
        for key, row in ROWS.items():
            if rates := rows.get(key):
                print_row(method, row.name, *(rate(rates[p]) if p in rates else "" for p in peers))


def print_report(results: Results) -> None:
    print(f"{results.model}, {results.conditions}")
    print_comparison(results)
    print_quality(results)
    print_screening(results)
