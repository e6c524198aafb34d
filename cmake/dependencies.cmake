find_path(BOOST_INCLUDE_DIR boost/beast.hpp REQUIRED)  # The header-only package has no CMake file.
find_package(CLI11 2.7 CONFIG REQUIRED)
find_package(CURL 8 REQUIRED)
find_package(fmt 12 CONFIG REQUIRED)
find_package(hwy 1.4 CONFIG REQUIRED)
find_package(nlohmann_json 3.12 CONFIG REQUIRED)
find_package(OpenSSL 3 REQUIRED)
find_package(simdjson CONFIG REQUIRED)
find_package(spdlog 1.17 CONFIG REQUIRED)
find_package(Threads REQUIRED)
find_package(yaml-cpp 0.8 CONFIG REQUIRED)
find_package(PkgConfig REQUIRED)
pkg_check_modules(PCRE2 REQUIRED IMPORTED_TARGET libpcre2-8)
pkg_check_modules(UTF8PROC REQUIRED IMPORTED_TARGET libutf8proc)

# Highway compiles a kernel once per target; these would add build time and no speed.
add_library(assay_simd INTERFACE)
target_link_libraries(assay_simd INTERFACE hwy::hwy)
target_compile_definitions(assay_simd INTERFACE
  "HWY_DISABLED_TARGETS=(HWY_SSSE3|HWY_SSE4|HWY_AVX3|HWY_AVX3_SPR|HWY_AVX10_2|HWY_ALL_SVE)")

add_library(assay_boost INTERFACE)
target_include_directories(assay_boost SYSTEM INTERFACE ${BOOST_INCLUDE_DIR})
