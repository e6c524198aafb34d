"""The JSON Schema interpreter finds the flaws that jsonschema finds, in the same places."""

import json
from pathlib import Path

import pytest
from jsonschema import Draft202012Validator
from mutations import assay_flaws, assert_agrees

ROOT = Path(__file__).parents[2]
OUR_SCHEMA = ROOT / "src" / "evidence" / "ascend.schema.json"
SAMPLES = ROOT.parent / "shared" / "samples" / "ascend-quant-evidence"
PUBLISHED_SCHEMA = SAMPLES / "ascend-quant-evidence-v1.schema.json"

needs_samples = pytest.mark.skipif(
    not SAMPLES.is_dir(), reason=f"the toolkit's own schema and template are not in {SAMPLES}"
)

# Its figures are made up.
RECORD = {
    "schema_version": "1.1.0",
    "run_id": "run",
    "profile": "W8A8",
    "artifact": {"model": "m", "artifact_id": "a", "artifact_files_sha256": "0a" * 32},
    "software": dict.fromkeys(["cann", "torch_npu", "vllm", "vllm_ascend", "extension"], "1.0"),
    "hardware": {"npu_model": "n", "npu_count": 2, "tensor_parallel": 1, "device_ids": [0, 1]},
    "workload": {
        "dataset": "d",
        "dataset_revision": "r",
        "dataset_sha256": "f9" * 32,
        "prompts": 10,
        "request_rate": 0.5,
        "max_concurrency": 1,
        "input_tokens": 128,
        "output_tokens": "varies",
        "warmup_runs": 0,
        "recorded_runs": 1,
    },
    "results": {
        "successful": 9,
        "failed": 1,
        "correctness": {"passed": True, "metric": "c", "value": 0.0, "tolerance": 0.5},
        "quality": {"metric": "q", "value": 1.5, "bf16_delta": -0.5},
        "throughput": {
            "requests_per_second": 1,
            "output_tokens_per_second": 2.5,
            "total_tokens_per_second": 3.5,
        },
        "latency": {"mean_ttft_ms": 1, "p99_ttft_ms": 2, "mean_tpot_ms": 0.5, "p99_tpot_ms": 1.5},
        "hbm": {"idle_mib": 0, "loaded_mib": 1.5, "peak_mib": 2},
    },
    "raw_logs": ["run.log", "https://logs.invalid/run"],
}


def test_our_statement_of_the_ascend_schema():
    assert_agrees(OUR_SCHEMA, RECORD, 2000)


@needs_samples
def test_the_published_ascend_schema_read_by_us_and_restated_by_us():
    assert_agrees(PUBLISHED_SCHEMA, RECORD, 3000, built_in_too=True)


@needs_samples
@pytest.mark.parametrize("schema_path", [PUBLISHED_SCHEMA, None])
def test_the_published_template_is_rejected_for_its_placeholder_hashes(schema_path):
    template = json.loads((SAMPLES / "example-result-v1.json").read_text())
    assert assay_flaws(schema_path, [template]) == [
        ["/artifact/artifact_files_sha256", "/workload/dataset_sha256"]
    ]


def test_the_keywords_that_the_ascend_schema_lacks(tmp_path):
    def tagged(kind, **properties):
        properties["kind"] = {"const": kind}
        return {"type": "object", "required": list(properties), "properties": properties}

    share = {"$ref": "#/$defs/share"}
    source = {"oneOf": [{"type": "null"}, tagged("a", size=share), tagged("b", url=True)]}
    schema = {
        "$defs": {"share": {"type": ["number", "null"], "exclusiveMinimum": 0, "maximum": 1}},
        "properties": {
            "floor": {**share, "minimum": 0.5},
            "big": {"maximum": 2**53},
            "name": {"minLength": 2, "pattern": r"^\S+$"},
            "either": {"oneOf": [{"type": "integer"}, {"minimum": 2}]},
            "fixed": {"enum": [{"a": 1, "b": [True, None]}, 0, ""]},
            "sources": {"maxItems": 3, "uniqueItems": True, "items": source},
        },
        "additionalProperties": {"type": "object", "additionalProperties": share},
    }
    record = {
        "floor": 0.5,
        "big": 2**53 - 1,
        "name": "é😀",
        "either": 1,
        "fixed": {"a": 1, "b": [True, None]},
        "sources": [{"kind": "a", "size": 1}, {"kind": "b", "url": [1]}, None],
        "a/b~": {"x": 0.25, "": None},
    }
    (tmp_path / "schema.json").write_text(json.dumps(schema))
    assert_agrees(tmp_path / "schema.json", record, 2000)


def test_a_final_newline_breaks_a_pattern_as_in_ecma_262_and_unlike_in_python():
    record = {**RECORD, "workload": {**RECORD["workload"], "dataset_sha256": "0" * 64 + "\n"}}
    assert Draft202012Validator(json.loads(OUR_SCHEMA.read_text())).is_valid(record)
    assert assay_flaws(OUR_SCHEMA, [record]) == [["/workload/dataset_sha256"]]
