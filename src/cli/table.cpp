#include "cli/table.h"

#include <fmt/format.h>

#include <algorithm>

namespace assay::cli {

void print_table(const std::vector<Row>& rows) {
  constexpr std::size_t kMaxAligned = 36;
  std::vector<std::size_t> widths(rows.front().size() - 1);
  for (const Row& row : rows) {
    for (std::size_t i = 0; i < widths.size(); ++i) {
      if (row[i].size() <= kMaxAligned) widths[i] = std::max(widths[i], row[i].size());
    }
  }
  for (const Row& row : rows) {
    for (std::size_t i = 0; i < widths.size(); ++i) fmt::print("{:<{}}  ", row[i], widths[i]);
    fmt::print("{}\n", row.back());
  }
}

}  // namespace assay::cli
