# The outside implementations that `./dev oracle` checks assay against.
channels: [conda-forge, nodefaults]
dependencies:
  - python=3.12
  - pytorch-cpu=2.13
  - transformers=5.17
  - tokenizers=0.23
  - jinja2=3.1
  - openai=2.29
  - pytest=9.1
  - pip
  - pip:
      - compressed-tensors==0.21.0
