# Compiles the CUDA kernels for a CPU, and runs the backend's tests on them. That checks their
# indexing, arithmetic and barriers, but nothing that only a GPU's timing or rounding would show.
find_package(Boost CONFIG REQUIRED COMPONENTS context)
file(GLOB kernels CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/src/backend/cuda/kernels/*.cu)
set_source_files_properties(${kernels} PROPERTIES LANGUAGE CXX)

add_library(emulator OBJECT device.cpp threads.cpp)
target_include_directories(emulator PUBLIC . ..)
target_include_directories(emulator SYSTEM PUBLIC ${CUDAToolkit_INCLUDE_DIRS})
target_link_libraries(emulator PUBLIC assay_backend PRIVATE Boost::context)
target_compile_options(emulator PRIVATE -O2)

add_library(operation_tests OBJECT ../backend/attention_test.cpp ../backend/linear_test.cpp)
target_include_directories(operation_tests PRIVATE ..)
target_link_libraries(operation_tests PUBLIC assay_backend GTest::gmock_main)

foreach(architecture 80 90a)
  set(name emulated_sm_${architecture})
  add_executable(${name} ${kernels})
  target_include_directories(${name} PRIVATE .)  # Its ptx.cuh comes before the real one.
  target_link_libraries(${name} PRIVATE emulator operation_tests)
  # nvcc is the judge of these files' warnings.
  target_compile_options(${name} PRIVATE -O2 -w -fno-strict-aliasing -fsanitize=alignment
                                         -fsanitize-trap=alignment)
  assay_unity(${name})
  # Tests that repeat a long sequence many times take minutes here, and are left to a GPU.
  add_test(NAME ${name} COMMAND ${name} --gtest_filter=-Attention.Bits*:Attention.Nor*)
  set_tests_properties(${name} PROPERTIES TIMEOUT 600 ENVIRONMENT ASSAY_TEST_PLATFORM=cuda)
endforeach()
target_compile_definitions(emulated_sm_90a PRIVATE __CUDA_ARCH_FEAT_SM90_ALL)
