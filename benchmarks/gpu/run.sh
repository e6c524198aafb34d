#!/usr/bin/env bash
# run.sh [STAGE...]: checks and times the CUDA backend, from an unpacked kit (docs/cuda.md).
set -euo pipefail
cd "$(dirname "$0")"
export LD_LIBRARY_PATH=$PWD/lib${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}
export ASSAY_TEST_PLATFORM=cuda RC_PARAMS=seed=1 GTEST_BRIEF=1
stages=(test commands products model sanitize)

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

stage_commands() {
  folder=$(mktemp -d)
  trap 'jobs -p | xargs -r kill; rm -r "$folder"' EXIT
  local model=(--hardware_platform cuda --model_dir "$folder/model")
  python3 random_model.py "$folder/model" 1
  bin/assay compare "${model[@]}" --quant_type q8 --output "$folder/out"
  bin/assay validate-evidence --file "$folder/out/q8.evidence.json" --replay \
    --model_dir "$folder/model" | grep '"valid": true'
  bin/assay serve "${model[@]}" --quant_type fp8w8a8 --port 8123 2>"$folder/log" &
  until grep listening "$folder/log"; do
    kill -0 $!
    sleep 0.2
  done
  bin/assay bench serve --base-url http://127.0.0.1:8123 --tokenizer "$folder/model" \
    --dataset-name random --num-prompts 64 --random-input-len 128 --random-output-len 32 --ignore-eos
}

run_stage() {
  case $1 in
    test) stage_test ;;
    commands) stage_commands ;;
    sanitize) stage_sanitize ;;
    products | model) python3 "$1.py" ;;
    *) echo "error: no stage $1; choose from ${stages[*]}" >&2 && false ;;
  esac
}

# A stage that fails does not keep the others from running.
(($#)) || set -- "${stages[@]}"
set +e
failed=()
for stage; do
  (
    set -e
    run_stage "$stage"
  )
  status=$?
  ((status == 0)) || failed+=("$stage")
done
((${#failed[@]} == 0)) || echo "error: failed: ${failed[*]}" >&2
exit ${#failed[@]}
