cmake_minimum_required(VERSION 3.22)
project(gpudiff VERSION 0.3.0 DESCRIPTION "diff, stat and fsck for model checkpoints" LANGUAGES CXX)

option(GPUDIFF_CUDA "Build the CUDA backend if nvcc 12 or later is found" ON)
option(GPUDIFF_TESTS "Build the tests if GoogleTest is found" ${PROJECT_IS_TOP_LEVEL})
option(GPUDIFF_WERROR "Turn on the compiler's warnings, as errors" OFF)
option(GPUDIFF_UNITY "Compile the sources in a few large units, which is quicker" ON)
set(GPUDIFF_GPUS all CACHE STRING "Which GPUs get machine code: all, or those present")
set(GPUDIFF_SANITIZE "" CACHE STRING "Sanitizers, such as address,undefined or thread")

if(NOT CMAKE_BUILD_TYPE AND NOT CMAKE_CONFIGURATION_TYPES)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "Build type" FORCE)
endif()
string(REPLACE -O3 -O2 CMAKE_CXX_FLAGS_RELEASE "${CMAKE_CXX_FLAGS_RELEASE}")  # The hot loops are vectorised by hand.
set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})

include(cmake/dependencies.cmake)
include(cmake/compile_options.cmake)
include(cmake/unity.cmake)
include(cmake/cuda.cmake)
include(cmake/embed.cmake)

include(cmake/sources.cmake)

add_library(gpudiff_library STATIC $<TARGET_OBJECTS:gpudiff_common> $<TARGET_OBJECTS:gpudiff_cuda>)
add_library(gpudiff::gpudiff ALIAS gpudiff_library)
set_target_properties(gpudiff_library PROPERTIES OUTPUT_NAME gpudiff EXPORT_NAME gpudiff LINKER_LANGUAGE CXX)
target_compile_features(gpudiff_library PUBLIC cxx_std_20)
target_include_directories(gpudiff_library PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>)
target_link_libraries(gpudiff_library PRIVATE ${gpudiff_static_libraries} ${gpudiff_cuda_runtime})

# The linker keeps the first copy of a template, which should not be the command line's unoptimised one.
add_executable(gpudiff $<TARGET_OBJECTS:gpudiff_common> $<TARGET_OBJECTS:gpudiff_cli>)
target_link_libraries(gpudiff PRIVATE gpudiff_library gpudiff_options)
if(NOT GPUDIFF_SANITIZE)
  # One file that needs only libc, so that it can be copied to a node.
  target_link_options(gpudiff PRIVATE -static-libstdc++ -static-libgcc)
endif()

if(NOT GPUDIFF_SANITIZE)
  # The Python package loads it for inputs that are in the caller's memory.
  add_library(gpudiff_live MODULE src/python/c_interface.cpp src/python/standard_streams.cpp)
  target_link_libraries(gpudiff_live PRIVATE gpudiff_library gpudiff_options)
  target_link_options(gpudiff_live PRIVATE -static-libstdc++ -static-libgcc -Wl,-z,defs,--wrap=stdout,--wrap=stderr
    -Wl,--version-script=${PROJECT_SOURCE_DIR}/src/python/exports.map)
endif()

add_executable(gpudiff_floor EXCLUDE_FROM_ALL scripts/benchmarks/floor.cpp)
target_link_libraries(gpudiff_floor PRIVATE gpudiff_options Threads::Threads)
add_executable(gpudiff_shapes EXCLUDE_FROM_ALL scripts/benchmarks/shapes.cpp)
target_link_libraries(gpudiff_shapes PRIVATE gpudiff_library gpudiff_options)

if(SKBUILD)
  install(TARGETS gpudiff gpudiff_live DESTINATION gpudiff/bin)  # Into the Python package.
elseif(PROJECT_IS_TOP_LEVEL)
  include(cmake/install.cmake)
endif()

if(GPUDIFF_SANITIZE MATCHES "fuzzer-no-link")
  add_subdirectory(tests/fuzz)
endif()

if(GPUDIFF_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
