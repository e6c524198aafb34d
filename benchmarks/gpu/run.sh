#!/usr/bin/env bash
# run.sh [STAGE...]: checks and times the CUDA backend, from an unpacked kit (docs/cuda.md).
set -euo pipefail
cd "$(dirname "$0")"
export LD_LIBRARY_PATH=$PWD/lib${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}
export ASSAY_TEST_PLATFORM=cuda RC_PARAMS=seed=1 GTEST_BRIEF=1

stage_test() {
  bin/backend_tests
  bin/engine_tests --gtest_filter='*SameBits*'
}

stage_sanitize() {
  local tool tests='Linear.Parts*:Linear.Look*:Rows.*:Attention.AKey*:Attention.NorOn*'
  for tool in memcheck racecheck; do
    compute-sanitizer --tool "$tool" --error-exitcode 1 --report-api-errors no \
      bin/backend_tests --gtest_filter="$tests"
  done
}

stage_products() { python3 products.py; }
stage_model() { python3 model.py; }

(($#)) || set -- test sanitize products model
for stage; do "stage_$stage"; done
