# The toolchain and libraries that build assay and its C++ tests.
channels: [conda-forge, nodefaults]
dependencies:
  - gxx=16.2
  - cmake=4.4
  - ninja
  - ccache
  - pkg-config
  - libhwy=1.4
  - cli11=2.7
  - fmt=12.1  # The newest that spdlog is built for.
  - spdlog=1.17
  - nlohmann_json=3.12
  - simdjson=4.6
  - yaml-cpp=0.8
  - libboost-devel=1.91
  - libcurl=8.23
  - openssl=3.6  # The newest that libcurl is built for.
  - pcre2=10.47
  - libutf8proc=2.11
  - gtest=1.17  # The newest that rapidcheck is built for.
  - rapidcheck
