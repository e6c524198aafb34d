#include "base/json_lines.h"

#include <algorithm>

#include "base/faults.h"
#include "base/mapped_file.h"

namespace assay {
namespace {

constexpr std::string_view kSpace = " \t\r\n";

/// Each line of such a file would get an error of its own, and none would name the cause.
void refuse_other_formats(std::string_view text, const std::string& source) {
  const auto refuse_as = [&](std::string_view kind, std::string_view remedy) {
    refuse("{}: expected JSONL, one object a line in UTF-8, but this is {}; {}", source, kind,
           remedy);
  };
  if (text.starts_with("\xFF\xFE") || text.starts_with("\xFE\xFF") ||
      (text.size() > 1 && (text[0] == '\0') != (text[1] == '\0'))) {
    refuse_as("UTF-16", "convert it with iconv -f UTF-16 -t UTF-8");
  }
  if (text.starts_with("\x1F\x8B")) refuse_as("compressed with gzip", "unpack it with gunzip");
  if (text.starts_with("PAR1")) refuse_as("Parquet", "export it as JSON Lines");

  text.remove_prefix(std::min(text.find_first_not_of(kSpace), text.size()));
  if (text.starts_with('[')) refuse_as("a JSON array", "convert it with jq -c '.[]'");
  if (text.starts_with("{\n") || text.starts_with("{\r\n")) {
    refuse_as("JSON spread over several lines", "convert it with jq -c .");
  }
}

Field parse_line(std::string_view line, const std::string& where) try {
  return Field::parse(line, where);
} catch (const InputError& error) {
  // The parser sees one line, and calls it the first.
  const std::string start = where + ": not valid JSON: parse error at ";
  constexpr std::string_view kFirstLine = "line 1, ";
  std::string message = error.what();
  if (!message.starts_with(start + std::string(kFirstLine))) throw;
  throw InputError(message.erase(start.size(), kFirstLine.size()));
}

}  // namespace

void for_each_json_line(std::string_view text, const std::string& source,
                        const std::function<void(const Field&)>& visit) {
  text = without_byte_order_mark(text);
  refuse_other_formats(text, source);
  constexpr std::size_t kMostFaults = 5;
  Faults faults;
  for (std::size_t number = 1; !text.empty() && faults.messages().size() < kMostFaults; ++number) {
    const std::string_view line = text.substr(0, text.find('\n'));
    text.remove_prefix(std::min(line.size() + 1, text.size()));
    if (line.find_first_not_of(kSpace) == line.npos) continue;
    const std::string where = fmt::format("{}:{}", source, number);
    Faults of_line;
    of_line.attempt([&] { visit(parse_line(line, where)); });
    for (const std::string& message : of_line.messages()) {
      faults.add("{}{}", message.starts_with(where) ? "" : where + ": ", message);
    }
  }
  faults.refuse_if_any();
}

void read_json_lines(const std::filesystem::path& path,
                     const std::function<void(const Field&)>& visit) {
  for_each_json_line(MappedFile(path).text(), path.string(), visit);
}

}  // namespace assay
