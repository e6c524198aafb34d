# The CUDA backend's host code is plain C++ and always built. ASSAY_CUDA adds its kernels, and
# chooses the file that reaches them through CUDA's runtime.
set(ASSAY_CUDA_ARCHITECTURES 80 90a CACHE STRING "What the kernels are compiled for")
set(ASSAY_NVCC_FLAGS "" CACHE STRING "Such as -ccbin, where nvcc does not take this GCC")

set(folder ${PROJECT_SOURCE_DIR}/src/backend/cuda)
if(NOT ASSAY_CUDA)
  set_source_files_properties(${folder}/runtime.cpp PROPERTIES HEADER_FILE_ONLY ON)
  return()
endif()
set_source_files_properties(${folder}/no_runtime.cpp PROPERTIES HEADER_FILE_ONLY ON)

find_package(CUDAToolkit 13.0 REQUIRED)
list(TRANSFORM CUDAToolkit_INCLUDE_DIRS PREPEND -isystem OUTPUT_VARIABLE includes)
set_source_files_properties(${folder}/runtime.cpp PROPERTIES COMPILE_OPTIONS "${includes}")

# As on the CPU, every fused multiply-add is written out.
set(flags -std=c++20 --expt-relaxed-constexpr --fmad=false -lineinfo --compress-mode=size
          -Xptxas=--warn-on-spills,--warn-on-local-memory-usage ${ASSAY_NVCC_FLAGS})
if(ASSAY_WERROR)
  list(APPEND flags -Werror=all-warnings)
endif()
foreach(architecture IN LISTS ASSAY_CUDA_ARCHITECTURES)
  list(APPEND flags -gencode=arch=compute_${architecture},code=sm_${architecture})
endforeach()

file(GLOB kernels CONFIGURE_DEPENDS ${folder}/kernels/*.cu)
foreach(source IN LISTS kernels)
  cmake_path(GET source STEM name)
  set(image ${PROJECT_BINARY_DIR}/${name}.fatbin)
  add_custom_command(
    OUTPUT ${image} DEPENDS ${source} DEPFILE ${image}.d COMMENT "Compiling ${name}.cu" VERBATIM
    COMMAND ${CUDAToolkit_NVCC_EXECUTABLE} -fatbin ${flags} -I${PROJECT_SOURCE_DIR}/src
            -MD -MF ${image}.d ${source} -o ${image})
  list(APPEND images ${image})
  string(APPEND arrays "alignas(8) const unsigned char ${name}[]{\n#embed \"${image}\"\n};\n")
  string(APPEND names "${name}, ")
endforeach()

set(embedded ${PROJECT_BINARY_DIR}/kernel_images.cpp)
file(CONFIGURE OUTPUT ${embedded} @ONLY CONTENT [[
#include <span>
namespace assay::cuda {
namespace {
@arrays@constexpr const unsigned char* kImages[]{@names@};
}
std::span<const unsigned char* const> kernel_images() { return kImages; }
}
]])
set_source_files_properties(${embedded} PROPERTIES OBJECT_DEPENDS "${images}")
# A library of its own, so that the backend's other files need not wait for nvcc.
add_library(assay_kernels STATIC ${embedded})
set_target_properties(assay_kernels PROPERTIES CXX_COMPILER_LAUNCHER "")
target_link_libraries(assay_backend INTERFACE $<LINK_ONLY:assay_kernels>
                                              $<LINK_ONLY:CUDA::cudart_static>)
