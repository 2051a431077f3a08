# Defines the objects gpudiff_cuda: the real backend if nvcc can build it, else a stand-in that finds no device.
set(gpudiff_has_cuda OFF)
set(gpudiff_cuda_runtime)
file(GLOB gpudiff_cuda_sources CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/kernels/cuda/*.cu)

if(GPUDIFF_CUDA)
  find_package(CUDAToolkit QUIET)
  if(NOT CUDAToolkit_FOUND OR NOT CUDAToolkit_NVCC_EXECUTABLE)
    message(STATUS "nvcc was not found: building for the CPU only")
  elseif(CUDAToolkit_VERSION VERSION_LESS 12)
    message(STATUS "nvcc ${CUDAToolkit_VERSION} has no C++20, which needs 12 or later: building for the CPU only")
  else()
    set(gpudiff_has_cuda ON)
  endif()
endif()

if(NOT gpudiff_has_cuda)
  add_library(gpudiff_cuda OBJECT kernels/cuda/no_cuda.cpp)
  target_link_libraries(gpudiff_cuda PRIVATE gpudiff_options)
  return()
endif()

if(NOT CMAKE_CUDA_COMPILER)
  set(CMAKE_CUDA_COMPILER ${CUDAToolkit_NVCC_EXECUTABLE})
endif()
if(NOT DEFINED CMAKE_CUDA_ARCHITECTURES AND NOT DEFINED ENV{CUDAARCHS})
  # Machine code for Turing to Hopper, and PTX for the driver to compile on anything later.
  set(CMAKE_CUDA_ARCHITECTURES 75-real 80-real 86-real 89-real 90)
endif()
enable_language(CUDA)
# CMake before 3.25.2 does not know that nvcc has C++20.
set(CMAKE_CUDA20_STANDARD_COMPILE_OPTION -std=c++20)
set(CMAKE_CUDA20_EXTENSION_COMPILE_OPTION -std=c++20)

add_library(gpudiff_cuda OBJECT ${gpudiff_cuda_sources})
target_link_libraries(gpudiff_cuda PRIVATE gpudiff_options)
set_target_properties(gpudiff_cuda PROPERTIES CUDA_STANDARD 20)
target_compile_options(gpudiff_cuda PRIVATE -fmad=false --expt-relaxed-constexpr -Xptxas=-warn-spills,-Werror
  -Xcompiler=-fno-strict-aliasing $<$<BOOL:${GPUDIFF_WERROR}>:-Werror=all-warnings>)
set(gpudiff_cuda_runtime CUDA::cudart_static)
