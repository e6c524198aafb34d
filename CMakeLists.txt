cmake_minimum_required(VERSION 4.4)
project(assay VERSION 0.1.0 LANGUAGES CXX)

if(CMAKE_CXX_COMPILER_ID STREQUAL GNU AND CMAKE_CXX_COMPILER_VERSION VERSION_LESS 16)
  message(FATAL_ERROR "assay needs GCC 16 or later; ./dev installs it")
endif()

option(ASSAY_CUDA "Build the CUDA kernels" OFF)
option(ASSAY_TESTS "Build the tests and benchmarks" ON)
option(ASSAY_WERROR "Treat compiler warnings as errors" OFF)
option(ASSAY_SANITIZE "Build with AddressSanitizer and UndefinedBehaviorSanitizer" OFF)
option(ASSAY_UNITY "Compile files in batches" ON)

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release)
endif()
set(CMAKE_CXX_STANDARD 23)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})

# Same request, same bits: the compiler may not fuse a multiply and an add in one instantiation
# of a kernel and leave them apart in another.
add_compile_options(-ffp-contract=off)
# These let the compiler vectorize plain loops.
add_compile_options(-fno-math-errno -fno-trapping-math -fopenmp-simd)
add_compile_options(-Wall -Wextra -Wshadow -Wno-missing-field-initializers)
if(ASSAY_WERROR)
  add_compile_options(-Werror)
endif()
get_directory_property(ASSAY_COMMON_OPTIONS COMPILE_OPTIONS)
if(ASSAY_SANITIZE)
  # A message for each check takes minutes to compile. A trap gets its stack trace from ASan;
  # only the check of vtable pointers cannot trap, and is left out.
  add_compile_options(-fsanitize=address,undefined -fsanitize-trap=undefined -Og -g1)
  add_compile_definitions(_GLIBCXX_ASSERTIONS)
  add_link_options(-fsanitize=address)
endif()

include(cmake/dependencies.cmake)
include(cmake/layers.cmake)

assay_layer(base USES fmt::fmt nlohmann_json::nlohmann_json Threads::Threads
            PRIVATE OpenSSL::Crypto PkgConfig::PCRE2 spdlog::spdlog)
assay_layer(quant USES assay_base)
assay_layer(text USES assay_base
            PRIVATE Boost::headers PkgConfig::UTF8PROC simdjson::simdjson)
assay_layer(checkpoint USES assay_quant PRIVATE CURL::libcurl spdlog::spdlog)
assay_layer(backend USES assay_quant PRIVATE assay_simd)
if(ASSAY_SANITIZE)  # Scopes of inlined vectors take minutes to compile.
  set_source_files_properties(src/backend/cpu/multiply.cpp src/backend/cpu/attention_kernels.cpp
                              PROPERTIES COMPILE_OPTIONS -fno-sanitize-address-use-after-scope)
endif()
include(cmake/cuda.cmake)
assay_layer(models USES assay_backend assay_checkpoint)
assay_layer(plan USES assay_models PRIVATE yaml-cpp::yaml-cpp)
assay_layer(engine USES assay_plan assay_text PRIVATE assay_simd)
assay_layer(server USES assay_engine PRIVATE Boost::headers spdlog::spdlog)
assay_layer(measure USES assay_engine PRIVATE Boost::headers assay_simd CURL::libcurl spdlog::spdlog)
assay_layer(evidence USES assay_measure PRIVATE spdlog::spdlog)
assay_embed(evidence schemas/evidence-v1.schema.json src/evidence/ascend.schema.json
            src/evidence/report.css)
assay_layer(cli USES assay_evidence assay_server PRIVATE CLI11::CLI11 spdlog::spdlog)
set_source_files_properties(src/base/version.cpp PROPERTIES
                            COMPILE_DEFINITIONS ASSAY_VERSION="${PROJECT_VERSION}")

add_executable(assay src/main.cpp)
target_link_libraries(assay PRIVATE assay_cli)

if(ASSAY_TESTS)
  add_executable(assay_speed benchmarks/speed.cpp)
  target_link_libraries(assay_speed PRIVATE assay_cli)
  add_executable(assay_products benchmarks/products.cpp)
  target_link_libraries(assay_products PRIVATE assay_cli spdlog::spdlog)
  add_executable(assay_limits benchmarks/limits.cpp)
  target_include_directories(assay_limits PRIVATE .)
  target_link_libraries(assay_limits PRIVATE assay_cli assay_simd)
  enable_testing()
  add_subdirectory(tests)
endif()
