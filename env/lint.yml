# The formatters and linters behind `./dev lint`.
channels: [conda-forge, nodefaults]
dependencies:
  - clang-tools=22.1
  - clangxx=22.1
  - ruff=0.16
  - mypy=2.3
  - shellcheck=0.11
