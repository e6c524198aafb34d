# The toolchain and libraries that build assay and its C++ tests.
channels: [conda-forge, nodefaults]
dependencies:
  - gxx=14.4
  - cmake=4.4
  - ninja
  - ccache
  - pkg-config
  - libhwy=1.4
  - cli11=2.7
  - fmt=12.1
  - spdlog=1.17
  - nlohmann_json=3.12
  - simdjson=4.6
  - yaml-cpp=0.8
  - libboost-headers=1.91
  - libcurl=8
  - openssl=3
  - pcre2=10.47
  - libutf8proc=2.11
  - gtest=1.17
  - rapidcheck
