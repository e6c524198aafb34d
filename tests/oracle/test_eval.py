"""`eval` against transformers, and `compare`'s evidence against jsonschema, NumPy and SciPy."""

import hashlib
import json
import subprocess
from pathlib import Path

import numpy
import pytest
import torch
from mutations import assert_agrees
from scipy import stats
from transformers import AutoModelForCausalLM, AutoTokenizer

ROOT = Path(__file__).parents[2]
TEXT = ROOT / "LICENSE"
WINDOW = 256
WINDOWS = 6


@pytest.fixture(scope="module")
def assay(build_dir, real_model):
    def run(*arguments):
        command = [build_dir / "assay", *arguments, "--model_dir", real_model, "--json"]
        result = subprocess.run(list(map(str, command)), stdout=subprocess.PIPE, check=False)
        assert result.returncode in (0, 1)
        return json.loads(result.stdout)

    return run


@pytest.fixture(scope="module")
def windows(real_model):
    tokens = AutoTokenizer.from_pretrained(real_model)(TEXT.read_text()).input_ids
    return torch.tensor(tokens[: WINDOW * WINDOWS]).view(WINDOWS, WINDOW)


def test_perplexity_is_within_a_thousandth_of_transformers(assay, real_model, windows):
    model = AutoModelForCausalLM.from_pretrained(real_model, dtype=torch.float32)
    with torch.no_grad():
        expected = model(windows, labels=windows).loss.exp().item()
    scored = ["--window", WINDOW, "--max_tokens", (WINDOW - 1) * WINDOWS]
    report = assay("eval", "ppl", "--dataset", TEXT, *scored)
    assert report["perplexity"] == pytest.approx(expected, rel=1e-3)


def test_divergence_is_pytorchs_over_the_same_logits(assay, assay_logits, real_model, windows):
    tokens = windows[0, :-1].tolist()
    p, q = (assay_logits(real_model, tokens, it).double().log_softmax(-1) for it in ("none", "q4"))
    expected = torch.nn.functional.kl_div(q, p, log_target=True, reduction="none").sum(-1)
    scored = ["--window", WINDOW, "--max_tokens", WINDOW - 1]
    report = assay("eval", "kl", "--quant_type", "q4", "--dataset", TEXT, *scored)
    assert report["mean_kl"] == pytest.approx(expected.mean().item(), rel=1e-5)
    assert report["kl_percentiles"]["p99"] == pytest.approx(expected.quantile(0.99).item(), 1e-5)
    assert report["top1_agreement"] == (p.argmax(-1) == q.argmax(-1)).double().mean().item()


@pytest.fixture(scope="module")
def evidence(assay, tmp_path_factory):
    folder = tmp_path_factory.mktemp("evidence")
    sums = [{"question": f"What is {i} + 3?", "answer": f"#### {i + 3}"} for i in range(8)]
    (folder / "sums.jsonl").write_text("".join(json.dumps(row) + "\n" for row in sums))
    records = assay(
        *("compare", "--output", folder, "--quant_type", "q8", "--min_speedup", 1),
        *("--dataset", TEXT, "--window", 64, "--max_tokens", 5 * 63),
        *("--gsm8k", folder / "sums.jsonl", "--num_shots", 2, "--num_questions", 6),
        *("--max_new_tokens", 8, "--runs", 3, "--num_requests", 4),
        *("--input_tokens", 8, "--output_tokens", 4),
    )
    return folder, records


def test_schema_verdicts_agree_with_jsonschema(evidence):
    for record in evidence[1]:
        assert_agrees(ROOT / "schemas" / "evidence-v1.schema.json", record, 1500)


def test_a_reviewer_can_recompute_a_record_without_assay(evidence):
    folder, (_, record) = evidence

    def log(name):
        text = (folder / record["raw_logs"][name]["path"]).read_bytes()
        assert hashlib.sha256(text).hexdigest() == record["raw_logs"][name]["sha256"]
        return [json.loads(line) for line in text.splitlines()]

    def shortest(text):
        return int(float(text)) if float(text).is_integer() else float(text)

    rest = json.loads(json.dumps(record), parse_float=shortest)
    del rest["run_id"]
    canonical = json.dumps(rest, sort_keys=True, separators=(",", ":"))
    assert hashlib.sha256(canonical.encode()).hexdigest() == record["run_id"]

    results = record["results"]
    first_tokens = [1000 * (row["chunks"][0] - row["sent"]) for row in log("timings")]
    assert results["latency"]["p99_ttft_ms"] == pytest.approx(numpy.percentile(first_tokens, 99))

    means = [numpy.mean(row["kl"]) for row in log("scores")]  # Of passages of one length.
    kl = results["paired"]["mean_kl"]
    assert (kl["low"], kl["high"]) == pytest.approx(
        stats.ttest_1samp(means, 0).confidence_interval()
    )

    ratios = numpy.divide(results["run_rates"], results["paired"]["baseline_run_rates"])
    assert results["paired"]["speedup"]["value"] == pytest.approx(stats.gmean(ratios))
