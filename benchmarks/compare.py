"""Measures assay beside the fastest of its peers, in interleaved runs, as Markdown tables."""

import argparse
import difflib
import functools
import sys
import tempfile
from contextlib import ExitStack, closing
from pathlib import Path

from contender import Contender, Setup
from measuring import PROGRAMS, Assay, common_arguments
from ours import Ours
from peers.catalog import read_peers
from plot import draw
from report import print_report
from results import Pairs, Results
from roofline import Roofline
from rows import ROWS, Row
from workload import Workload

STAGES = ["quality", *ROWS, "footprint"]
LEAST_LIKENESS = 0.2  # Quantized replies part ways with BF16's, but nonsense scores below this.


def note(*words: object) -> None:
    print(*words, file=sys.stderr, flush=True)


def greedy_reply(contender: Contender) -> str:
    row = ROWS["editing"]
    reply = contender.send(row, contender.setup.workload.requests(row)[:1])[0].text
    contender.end_row()
    return reply


class Comparison:
    """Of one method. What `results` holds of a peer is not measured again."""

    def __init__(
        self, setup: Setup, peers: dict[str, Contender], results: Results, file: Path
    ) -> None:
        self.setup, self.peers = setup, peers
        self.save = functools.partial(results.save, file)
        self.roofline = Roofline(setup.assay, setup.method)
        self.quality = results.quality.setdefault(setup.method, {})
        self.screening = results.screening.setdefault(setup.method, {})
        self.pairs = results.pairs.setdefault(setup.method, {})

    def check_quality(self) -> None:
        with closing(Ours(Setup(self.setup.assay, "none", self.setup.workload))) as baseline:
            expected = greedy_reply(baseline)
        unchecked = {name: it for name, it in self.peers.items() if name not in self.quality}
        for name, contender in ({"assay": Ours(self.setup)} | unchecked).items():
            with closing(contender):
                reply = greedy_reply(contender)
                likeness = difflib.SequenceMatcher(None, expected.split(), reply.split()).ratio()
                self.quality[name] = contender.quality() | {"likeness": likeness}
            if not self.sane(name):
                note(f"warning: {name} is left out, since its reply is unlike BF16's: {reply!r}")
            self.save()
            note(self.setup.method, name, self.quality[name])

    def sane(self, name: str) -> bool:
        return self.quality.get(name, {}).get("likeness", 1) >= LEAST_LIKENESS

    def fastest(self, key: str) -> str | None:
        rates = self.screening.setdefault(key, {})
        sane = {name: it for name, it in self.peers.items() if self.sane(name)}
        able = [name for name, it in sane.items() if key in it.rows and it.runs(ROWS[key])]
        for name in able:
            if name not in rates and len(able) > 1:
                rates[name] = self.peers[name].measure(ROWS[key])["rate"]
                self.peers[name].end_row()
                note(self.setup.method, key, f"{name}: {rates[name]:.1f}")
        return max(able, key=lambda name: rates.get(name, 0), default=None)

    def interleave(self, row: Row, name: str, rounds: int) -> Pairs:
        peer = self.peers[name]
        pairs = Pairs(peer=name, handicap=peer.handicap(row), ours=[], theirs=[])
        with (
            closing(Ours(self.setup, speculate=row.kind == "chat")) as assay,
            closing(Ours(self.setup)) as plain,
        ):
            for _ in range(rounds):
                ours = assay.measure(row)
                if row.kind == "chat":
                    ours["plain"] = plain.measure(row)["rate"]
                elif row.kind != "eval":
                    ours["roofline"] = self.roofline.rate(row)
                theirs = peer.measure(row)
                pairs["ours"].append(ours)
                pairs["theirs"].append(theirs)
                note(self.setup.method, row.name, f"{ours['rate']:.1f} / {theirs['rate']:.1f}")
        peer.end_row()
        return pairs


def compare(setup: Setup, options: argparse.Namespace, results: Results) -> None:
    peers = read_peers(options.peers, setup)
    peers = {name: it for name, it in peers.items() if not options.only or name in options.only}
    comparison = Comparison(setup, peers, results, options.results)
    with ExitStack() as stack:
        for peer in peers.values():
            stack.callback(peer.close)
        stack.callback(comparison.save)
        for stage in options.rows:
            if stage == "quality":
                comparison.check_quality()
            elif stage == "footprint":
                with closing(Ours(setup)) as assay:
                    footprint = assay.footprint(comparison.roofline, max(options.rounds, 1))
                results.footprint[setup.method] = footprint
            elif (name := comparison.fastest(stage)) and options.rounds:
                comparison.pairs[stage] = comparison.interleave(ROWS[stage], name, options.rounds)
            comparison.save()


def parse_arguments() -> argparse.Namespace:
    parser = common_arguments("./dev bench", __doc__)
    add = parser.add_argument
    add("--peers", type=Path, required=True, help="a file like benchmarks/peers/example.toml")
    add("--only", nargs="+", metavar="PEER", help="leave the file's other peers out")
    add("--methods", nargs="+", choices=["q8", "q4", "none"], default=["q8", "q4"])
    add("--rows", nargs="*", choices=STAGES, default=STAGES, help="none only prints the results")
    add("--chats", type=int, default=3, help="prompts in each speculation row")
    add("--results", type=Path, required=True, help="a JSON file, which is added to")
    add("--plot", type=Path, help="an SVG file to write")
    add("--programs", type=Path, default=PROGRAMS, help="the folder of assay's programs")
    return parser.parse_args()


def main() -> None:
    options = parse_arguments()
    assay = Assay(options.model_dir, options.threads, options.cpu_isa, options.programs.resolve())
    conditions = (
        f"{options.threads} threads, {options.cpu_isa or 'native'}, {options.chats} chats of each "
        f"kind, KL over {options.chunks} chunks of {options.text.name}"
    )
    results = Results(Path(options.model_dir).name, conditions)
    if options.results.exists():
        saved = Results.read(options.results)
        if (saved.model, saved.conditions) != (results.model, results.conditions):
            sys.exit(f"error: {options.results} is of {saved.model}, {saved.conditions}")
        results = saved
    with tempfile.TemporaryDirectory() as folder:
        workload = Workload(
            options.model_dir, options.text, options.chunks, options.chats, Path(folder)
        )
        for method in options.methods:
            compare(Setup(assay, method, workload), options, results)
    print_report(results)
    if options.plot:
        options.plot.write_text(draw([results]))


if __name__ == "__main__":
    main()
