#include "base/json_lines.h"

#include <algorithm>

#include "base/faults.h"
#include "base/mapped_file.h"

namespace assay {

void for_each_json_line(std::string_view text, const std::string& source,
                        const std::function<void(const Field&)>& visit) {
  constexpr std::size_t kMostFaults = 5;
  Faults faults;
  for (std::size_t number = 1; !text.empty() && faults.messages().size() < kMostFaults; ++number) {
    const std::string_view line = text.substr(0, text.find('\n'));
    text.remove_prefix(std::min(line.size() + 1, text.size()));
    if (line.find_first_not_of(" \t\r") == line.npos) continue;
    const std::string where = fmt::format("{}:{}", source, number);
    faults.attempt([&] { visit(Field::parse(line, where)); });
  }
  faults.refuse_if_any();
}

void read_json_lines(const std::filesystem::path& path,
                     const std::function<void(const Field&)>& visit) {
  for_each_json_line(MappedFile(path).text(), path.string(), visit);
}

}  // namespace assay
