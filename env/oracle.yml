# The outside implementations that `./dev oracle` checks assay against.
channels: [conda-forge, nodefaults]
dependencies:
  - python=3.12
  - pytorch-cpu
  - transformers
  - jinja2
  - openai
  - pytest
