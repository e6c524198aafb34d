// schema_probe [SCHEMA] reads one JSON document a line from standard input, and prints for each an
// array of its flaws' pointers. With no file, the schema is the built-in one for Ascend records.

#include <exception>
#include <iostream>
#include <nlohmann/json.hpp>

#include "evidence/ascend.h"

int main(int argc, char** argv) try {
  using namespace assay;
  std::ios::sync_with_stdio(false);
  const Schema schema = argc > 1 ? Schema(read_json(argv[1])) : ascend_schema();
  for (std::string line; std::getline(std::cin, line);) {
    Json pointers = Json::array();
    for (const Flaw& flaw : schema.check(parse_json(line, "input"))) {
      pointers.push_back(flaw.pointer);
    }
    std::cout << json_text(pointers) << '\n';
  }
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
