# The outside implementations that `./dev oracle` checks assay against.
channels: [conda-forge, nodefaults]
dependencies:
  - python=3.12
  - pytorch-cpu=2.13  # The newest that is built for the same Python as tokenizers.
  - tokenizers=0.23
  - jinja2=3.1
  - jsonschema=4.26
  - scipy
  - openai=2.29
  - pytest=9.1
  - pip
  - pip:
      - autoawq==0.2.9
      - compressed-tensors==0.21.0
      - llmcompressor==0.16.0
      - nvidia-modelopt==0.49.0
      - transformers==5.27.1
