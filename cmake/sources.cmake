# Defines the objects gpudiff_cli, which is the command line, and gpudiff_common, which is all else but the choice of
# CUDA runtime: real, emulated or none.

# These have flags of their own, configure a library's headers for themselves or hold a large table, so they join no unit.
set(lone_sources kernels/cpu/vector_kernels.cpp src/adapters/factorise.cpp src/core/format.cpp src/core/hash.cpp
  src/formats/exact_delta/codec.cpp src/core/version.cpp src/models/loaders/table.cpp src/formats/hdf5/library.cpp)
if(gpudiff_has_hdf5)
  set_source_files_properties(src/formats/hdf5/library.cpp PROPERTIES COMPILE_DEFINITIONS GPUDIFF_HAS_HDF5)
endif()
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  list(APPEND lone_sources src/core/hash_avx2.cpp src/core/hash_avx512.cpp)
  set_source_files_properties(src/core/hash_avx2.cpp PROPERTIES COMPILE_OPTIONS -mavx2)
  set_source_files_properties(src/core/hash_avx512.cpp PROPERTIES COMPILE_OPTIONS -mavx512f)
endif()
set_source_files_properties(src/core/format.cpp src/formats/hdf5/library.cpp src/models/loaders/table.cpp
  PROPERTIES COMPILE_OPTIONS $<$<CONFIG:Release>:-O1>)
# Its loops are left to the compiler to vectorise.
set_source_files_properties(src/formats/exact_delta/codec.cpp PROPERTIES COMPILE_OPTIONS $<$<CONFIG:Release>:-O3>)
set_source_files_properties(src/core/version.cpp PROPERTIES COMPILE_DEFINITIONS GPUDIFF_VERSION="${PROJECT_VERSION}")
if(GPUDIFF_SANITIZE MATCHES "fuzzer")
  # No fuzzer is about the vector kernels, and instrumenting them takes minutes.
  set_source_files_properties(kernels/cpu/vector_kernels.cpp src/adapters/factorise.cpp
    PROPERTIES COMPILE_OPTIONS -fno-sanitize=all)
elseif(GPUDIFF_SANITIZE)
  # At -Og the vector kernels are too slow to test, and xxHash does not compile.
  set_property(SOURCE kernels/cpu/vector_kernels.cpp src/core/hash.cpp src/core/hash_avx2.cpp
    src/core/hash_avx512.cpp APPEND PROPERTY COMPILE_OPTIONS -O1)
endif()

list(TRANSFORM lone_sources PREPEND ${PROJECT_SOURCE_DIR}/)
file(GLOB_RECURSE unplaced_sources CONFIGURE_DEPENDS src/*.cpp kernels/*.cpp)
list(FILTER unplaced_sources EXCLUDE REGEX "/kernels/cuda/[^/]*$|/src/python/[^/]*$|/hash_avx[^/]*$")
list(REMOVE_ITEM unplaced_sources ${lone_sources})

# add_unit(TARGET NAME LEVEL PATH...) compiles the sources at and under those paths that no unit has yet. A release build
# optimises them at LEVEL.
function(add_unit target name level)
  set(sources)
  foreach(path IN LISTS ARGN)
    file(GLOB_RECURSE found ${path}/*.cpp ${path}.cpp)
    foreach(source IN LISTS found)
      if(source IN_LIST unplaced_sources)
        list(APPEND sources ${source})
        list(REMOVE_ITEM unplaced_sources ${source})
      endif()
    endforeach()
  endforeach()
  gpudiff_unite(units ${name} ${sources})
  set_source_files_properties(${units} PROPERTIES COMPILE_OPTIONS $<$<CONFIG:Release>:${level}>)
  target_sources(${target} PRIVATE ${units})
  set(unplaced_sources ${unplaced_sources} PARENT_SCOPE)
endfunction()

add_library(gpudiff_common OBJECT ${lone_sources})
add_library(gpudiff_cli OBJECT)
target_link_libraries(gpudiff_common PUBLIC gpudiff_options)
target_link_libraries(gpudiff_cli PUBLIC gpudiff_options)
target_compile_definitions(gpudiff_cli PRIVATE FMT_HEADER_ONLY)  # For spdlog; Debian has no static fmt.

# Only code that touches each byte or value gains from -O2. The rest compiles a quarter quicker at -O1, and what runs once
# for each job quicker still at -Og.
add_unit(gpudiff_common engine -O2
  src/core kernels src/weights src/engine src/formats/views src/formats/memory/lent src/formats/safetensors src/formats/gguf
  src/adapters/bake src/adapters/extract src/adapters/matrix src/adapters/update src/ops/diff/lost_rows
  src/content/nearest src/ops/inside/summary src/audit/part_steps)
add_unit(gpudiff_common jobs -Og src/remote src/jobs src/audit/runs src/models/settings src/ops/diffusion src/ops/adapters
  src/ops/merge src/ops/lineage src/lineage/presentation src/lineage/tree src/lineage/origin src/lineage/descent
  src/lineage/sketch_file src/lineage/kept_sketches)
add_unit(gpudiff_common models -O1 src/io src/formats src/report src/models src/catalog)
add_unit(gpudiff_common ops -O1 src/content src/audit src/adapters src/lineage src/ops)
add_unit(gpudiff_cli cli -Og src/cli)
if(unplaced_sources)
  message(FATAL_ERROR "Give these a unit in cmake/sources.cmake: ${unplaced_sources}")
endif()
