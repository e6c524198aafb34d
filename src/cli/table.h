#pragma once

#include <string>
#include <vector>

namespace assay::cli {

using Row = std::vector<std::string>;

/// Prints rows of equal length in aligned columns. A very long cell pushes only its own row aside.
void print_table(const std::vector<Row>& rows);

}  // namespace assay::cli
