#include "evidence/logs.h"

#include <algorithm>
#include <nlohmann/json.hpp>
#include <type_traits>

#include "base/json_lines.h"

namespace assay {
namespace {

Json row_of(const Passage& passage) {
  return {{"first_scored", passage.first_scored}, {"tokens", passage.tokens}};
}

Json row_of(const Item& item) {
  const Request& request = item.request;
  return {{"text", item.text},
          {"label", item.label},
          {"max_new_tokens", request.max_new_tokens.value()},
          {"ignore_eos", request.ignore_eos},
          {"continues_text", request.continues_text},
          {"stop", request.stop},
          {"tokens", request.prompt}};
}

Json row_of(const Scores& scores) {
  return {
      {"logprobs", scores.logprobs}, {"top_tokens", scores.top_tokens}, {"kl", scores.divergences}};
}

Json row_of(const Reply& reply) { return {{"text", reply.text}, {"tokens", reply.tokens}}; }

Json row_of(const Trace& trace) {
  return {{"input_tokens", trace.input_tokens},
          {"output_tokens", trace.output_tokens},
          {"sent", trace.sent},
          {"ended", trace.ended},
          {"chunks", trace.chunks}};
}

Json row_of(const Memory& memory) {
  return {
      {"idle_bytes", memory.idle}, {"loaded_bytes", memory.loaded}, {"peak_bytes", memory.peak}};
}

/// There is no log without a row.
template <class Row>
void write(const std::vector<Row>& rows, const char* name, Logs& logs) {
  for (const Row& row : rows) logs[name] += json_text(row_of(row)) + '\n';
}

template <class Value>
std::vector<Value> values_of(const Field& array) {
  std::vector<Value> values;
  for (const Field& item : array.items()) {
    if constexpr (std::is_same_v<Value, std::string>) {
      values.push_back(item.text());
    } else if constexpr (std::is_integral_v<Value>) {
      values.push_back(item.integer(0));
    } else {
      values.push_back(static_cast<Value>(item.number()));
    }
  }
  return values;
}

/// Gives `parse(row, index)` for each row. `count`, if given, is how many there must be.
template <class Parse>
auto read(const Logs& logs, const char* name, std::optional<std::size_t> count,
          const Parse& parse) {
  std::vector<std::invoke_result_t<Parse, Field, std::size_t>> rows;
  const auto found = logs.find(name);
  const std::string_view text = found == logs.end() ? std::string_view() : found->second;
  try {
    std::size_t index = 0;
    for_each_json_line(text, name, [&](const Field& row) {
      if (index == count) refuse("has more than the workload's {} rows", index);
      rows.push_back(parse(row, index++));
    });
    if (count && index < *count) refuse("has {} rows, and the workload needs {}", index, *count);
  } catch (const InputError& error) {
    const std::string problems = error.what();
    throw LogError(name, problems.substr(0, problems.find('\n')));
  }
  return rows;
}

Passage read_passage(const Field& row, std::size_t /*index*/) {
  Passage passage{values_of<Token>(row["tokens"])};
  passage.first_scored =
      row["first_scored"].integer(1, static_cast<int>(passage.tokens.size()) - 1);
  return passage;
}

Item read_item(const Field& row, std::size_t /*index*/) {
  return {{.prompt = values_of<Token>(row["tokens"]),
           .sampling = {.temperature = 0},
           .max_new_tokens = row["max_new_tokens"].integer(1),
           .ignore_eos = row["ignore_eos"].flag(),
           .continues_text = row["continues_text"].flag(),
           .stop = values_of<std::string>(row["stop"])},
          row["text"].text(),
          row["label"].text()};
}

Reply read_reply(const Field& row, std::size_t /*index*/) {
  return {values_of<Token>(row["tokens"]), row["text"].text()};
}

Scores read_scores(const Field& row, std::size_t tokens, bool is_candidate) {
  Scores scores{values_of<float>(row["logprobs"]), values_of<Token>(row["top_tokens"]),
                values_of<float>(row["kl"])};
  if (scores.logprobs.size() != tokens || scores.top_tokens.size() != tokens ||
      scores.divergences.size() != (is_candidate ? tokens : 0)) {
    row.reject(fmt::format("does not score each of its passage's {} tokens once", tokens));
  }
  return scores;
}

Trace read_trace(const Field& row, const Request& request) {
  Trace trace{row["sent"].number(), values_of<double>(row["chunks"]), row["ended"].number(),
              row["input_tokens"].integer(1), row["output_tokens"].integer(1)};
  if (trace.input_tokens != std::ssize(request.prompt) ||
      trace.output_tokens != request.max_new_tokens) {
    row.reject("its token counts are not those of the workload's request");
  }
  const std::vector<double>& chunks = trace.chunks;
  if (chunks.empty() || trace.sent < 0 || chunks.front() < trace.sent ||
      !std::ranges::is_sorted(chunks) || trace.ended < chunks.back()) {
    row.reject("its times are not in order");
  }
  return trace;
}

std::vector<Run> read_runs(const Logs& logs, const char* name, const Workload& workload,
                           std::size_t count) {
  const std::size_t size = workload.timed.size();
  const Run all = read(logs, name, count * size, [&](const Field& row, std::size_t index) {
    return read_trace(row, workload.timed[index % size].request);
  });
  std::vector<Run> runs;
  for (auto run = all.begin(); run != all.end(); run += size) runs.emplace_back(run, run + size);
  return runs;
}

Memory read_memory(const Field& row, std::size_t /*index*/) {
  const auto bytes = [&](const char* key) {
    if (!row[key].json().is_number_unsigned()) row[key].expected("a number of bytes");
    return row[key].json().get<std::size_t>();
  };
  const Memory memory{bytes("idle_bytes"), bytes("loaded_bytes"), bytes("peak_bytes")};
  if (memory.peak < std::max(memory.idle, memory.loaded)) row.reject("the peak is not the most");
  return memory;
}

LoggedMatrix read_matrix(const Field& row, std::size_t /*index*/) {
  return {row["part"].text(),
          row["layer"].is_null() ? std::nullopt : std::optional(row["layer"].integer(0)),
          row["method"].text(),
          row["format"].text(),
          1.0 * row["rows"].integer(1) * row["columns"].integer(1),
          row["bytes"].number()};
}

}  // namespace

Logs to_logs(const Workload& workload) {
  Logs logs;
  write(workload.passages, "passages", logs);
  write(workload.prompts, "prompts", logs);
  write(workload.questions, "questions", logs);
  write(workload.timed, "requests", logs);
  return logs;
}

Logs to_logs(const Quality& quality) {
  Logs logs;
  write(quality.scores, "scores", logs);
  write(quality.texts, "texts", logs);
  write(quality.answers, "answers", logs);
  return logs;
}

Logs to_logs(const Trial& trial) {
  Logs logs = to_logs(trial.quality);
  write(std::vector{trial.memory}, "memory", logs);
  for (const Run& run : trial.runs) write(run, "timings", logs);
  for (const Run& run : trial.baseline_runs) write(run, "baseline_timings", logs);
  return logs;
}

void read_logs(const Logs& logs, Workload& workload) {
  workload.passages = read(logs, "passages", {}, read_passage);
  workload.prompts = read(logs, "prompts", {}, read_item);
  workload.questions = read(logs, "questions", {}, read_item);
  workload.timed = read(logs, "requests", {}, read_item);
  if (workload.passages.empty()) throw LogError("passages", "has no rows");
  if (workload.timed.empty()) throw LogError("requests", "has no rows");
}

Trial read_logs(const Logs& logs, const Workload& workload, bool is_candidate) {
  const auto scores = [&](const Field& row, std::size_t index) {
    return read_scores(row, workload.passages[index].scored(), is_candidate);
  };
  return {{read(logs, "scores", workload.passages.size(), scores),
           read(logs, "texts", workload.prompts.size(), read_reply),
           read(logs, "answers", workload.questions.size(), read_reply)},
          read(logs, "memory", 1, read_memory).front(),
          read_runs(logs, "timings", workload, workload.recorded_runs),
          read_runs(logs, "baseline_timings", workload, is_candidate ? workload.recorded_runs : 0)};
}

std::vector<LoggedMatrix> read_plan(const Logs& logs) {
  std::vector<LoggedMatrix> plan = read(logs, "plan", {}, read_matrix);
  if (plan.empty()) throw LogError("plan", "has no rows");
  return plan;
}

}  // namespace assay
