# The formatters and linters behind `./dev lint`.
channels: [conda-forge, nodefaults]
dependencies:
  - clang-tools=22.1
  - clangxx=22.1
  - ruff
  - mypy
  - shellcheck
