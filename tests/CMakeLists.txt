find_package(GTest 1.17 CONFIG REQUIRED)
find_package(rapidcheck CONFIG REQUIRED)

# Tests take far longer to optimize or to instrument than to run. Their own code is compiled alike
# with and without ASSAY_SANITIZE, so that ccache does it once.
set(CMAKE_CXX_FLAGS_RELEASE "")
set_directory_properties(PROPERTIES COMPILE_OPTIONS "${ASSAY_COMMON_OPTIONS};-Og"
                                    COMPILE_DEFINITIONS _GLIBCXX_ASSERTIONS)

# tests/<layer> becomes the executable <layer>_tests, and one CTest entry.
function(assay_tests layer)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${layer}/*.cpp)
  add_executable(${layer}_tests ${sources})
  target_include_directories(${layer}_tests PRIVATE .)
  target_link_libraries(${layer}_tests PRIVATE assay_${layer} ${ARGN} GTest::gmock_main rapidcheck)
  assay_unity(${layer}_tests)
  add_test(NAME ${layer} COMMAND ${layer}_tests)
  set_tests_properties(${layer} PROPERTIES TIMEOUT 600
                       ENVIRONMENT "RC_PARAMS=seed=1;ASAN_OPTIONS=handle_sigill=1:handle_sigtrap=1")
endfunction()

# tests/oracle/<name>_probe.cpp exposes a layer to the Python tests beside it.
function(assay_probe name)
  add_executable(${name}_probe oracle/${name}_probe.cpp)
  target_link_libraries(${name}_probe PRIVATE ${ARGN})
endfunction()

assay_tests(base)
assay_tests(quant)
assay_tests(text)
assay_tests(checkpoint spdlog::spdlog)
assay_tests(backend)
assay_tests(models)
assay_tests(plan)
set(ASSAY_SAMPLES ${PROJECT_SOURCE_DIR}/../shared/samples CACHE PATH
    "Published configurations; their tests are skipped if the folder is absent")
set_source_files_properties(models/stored_weights_test.cpp plan/configuration_test.cpp PROPERTIES
                            COMPILE_DEFINITIONS ASSAY_SAMPLES="${ASSAY_SAMPLES}")
assay_tests(engine assay_simd)
set_tests_properties(engine PROPERTIES COST 100)  # The longest starts first.
assay_tests(server Boost::headers)
assay_tests(measure Boost::headers)
assay_tests(evidence)
target_compile_definitions(evidence_tests PRIVATE
                           ASSAY_STORED_EVIDENCE="${CMAKE_CURRENT_SOURCE_DIR}/evidence/stored")
assay_tests(cli Boost::headers)
add_dependencies(cli_tests assay)

if(ASSAY_SANITIZE)
  return()  # No test of that build runs the rest.
endif()

if(ASSAY_CUDA)
  add_subdirectory(emulator)
endif()

# Two types of one name in different layers would link, and then share each other's code.
file(GLOB_RECURSE headers CONFIGURE_DEPENDS RELATIVE ${PROJECT_SOURCE_DIR}/src
     ${PROJECT_SOURCE_DIR}/src/*.h)
list(FILTER headers EXCLUDE REGEX "-inl\\.h$|^text/tokenizer/")
list(TRANSFORM headers REPLACE ".+" "#include \"\\0\"\n")
string(JOIN "" includes ${headers})
file(CONFIGURE OUTPUT all_headers.cpp CONTENT "${includes}")
add_library(all_headers OBJECT ${CMAKE_CURRENT_BINARY_DIR}/all_headers.cpp)
target_link_libraries(all_headers PRIVATE assay_cli Boost::headers)

assay_probe(chat_template assay_text)
assay_probe(checkpoint assay_checkpoint spdlog::spdlog)
assay_probe(logits assay_plan spdlog::spdlog)
assay_probe(quantize assay_quant)
assay_probe(sampler assay_engine)
assay_probe(schema assay_evidence)
assay_probe(tokenizer assay_text)
assay_probe(weights assay_models spdlog::spdlog)
