# Defines the objects gpudiff_emulated_cuda: the product's .cu files, built by the host compiler, on a runtime that
# runs them on the CPU. It uses the toolkit's real CUB headers.
if(NOT gpudiff_has_cuda OR CUDAToolkit_VERSION VERSION_LESS 13 OR NOT CMAKE_SYSTEM_PROCESSOR STREQUAL "x86_64")
  message(STATUS "The CUDA emulation needs the CUDA 13 toolkit on x86-64: it is left out of the tests")
  return()
endif()

find_path(GPUDIFF_CCCL_INCLUDE cub/util_ptx.cuh HINTS ${CUDAToolkit_INCLUDE_DIRS} PATH_SUFFIXES cccl REQUIRED)

# A block reduction reaches one line of inline PTX. A copy of that header calls the emulation there.
file(READ ${GPUDIFF_CCCL_INCLUDE}/cub/util_ptx.cuh original)
string(REGEX REPLACE "asm volatile\\(\"shfl\\.sync\\.down\\.b32[^}]*}"
  "return emulation::shuffle_down(word, src_offset, flags, member_mask); }" patched "${original}")
if(patched STREQUAL original)
  message(WARNING "The CUDA emulation does not know this version of CUB: it is left out of the tests")
  return()
endif()
set(overlay ${CMAKE_CURRENT_BINARY_DIR}/overlay)
file(WRITE ${overlay}/util_ptx.new "${patched}")
configure_file(${overlay}/util_ptx.new ${overlay}/cub/util_ptx.cuh COPYONLY)

file(GLOB runtime_sources CONFIGURE_DEPENDS ${CMAKE_CURRENT_LIST_DIR}/*.cpp)
gpudiff_unite(runtime_sources emulation ${runtime_sources})
add_library(gpudiff_emulation_runtime OBJECT ${runtime_sources})
target_link_libraries(gpudiff_emulation_runtime PRIVATE gpudiff_options)
target_include_directories(gpudiff_emulation_runtime SYSTEM PRIVATE ${CUDAToolkit_INCLUDE_DIRS})
set_source_files_properties(${runtime_sources} PROPERTIES COMPILE_OPTIONS "-O2;-fno-sanitize=all")

# Found through LD_LIBRARY_PATH, in the tests that want it.
add_library(gpudiff_emulated_nvml SHARED ${CMAKE_CURRENT_LIST_DIR}/nvml/nvml.cpp)
set_target_properties(gpudiff_emulated_nvml PROPERTIES OUTPUT_NAME nvidia-ml SOVERSION 1
  LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/emulated_nvml)

set_source_files_properties(${gpudiff_cuda_sources} PROPERTIES LANGUAGE CXX)
add_library(gpudiff_emulated_cuda OBJECT ${gpudiff_cuda_sources})
target_link_libraries(gpudiff_emulated_cuda PRIVATE gpudiff_options)
target_include_directories(gpudiff_emulated_cuda SYSTEM BEFORE PRIVATE
  ${CMAKE_CURRENT_LIST_DIR}/overlay ${overlay} ${GPUDIFF_CCCL_INCLUDE} ${CUDAToolkit_INCLUDE_DIRS})
target_compile_definitions(gpudiff_emulated_cuda PRIVATE THRUST_DEVICE_SYSTEM=THRUST_DEVICE_SYSTEM_CPP GPUDIFF_MACHINE_CODE="75")
target_compile_options(gpudiff_emulated_cuda PRIVATE -include ${CMAKE_CURRENT_LIST_DIR}/device_code.hpp)
if(GPUDIFF_SANITIZE)
  set_source_files_properties(${gpudiff_cuda_sources} PROPERTIES COMPILE_OPTIONS -O1)
endif()
# CUB reuses a template's name for an alias of it, which nvcc allows.
target_compile_options(gpudiff_emulated_cuda PRIVATE $<$<CXX_COMPILER_ID:GNU>:-fpermissive>)
