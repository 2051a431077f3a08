add_library(gpudiff_options INTERFACE)
target_include_directories(gpudiff_options INTERFACE
  ${PROJECT_SOURCE_DIR} ${PROJECT_SOURCE_DIR}/src ${PROJECT_SOURCE_DIR}/include)
target_include_directories(gpudiff_options SYSTEM INTERFACE ${gpudiff_dependency_includes})
target_compile_definitions(gpudiff_options INTERFACE SPDLOG_FMT_EXTERNAL)

# Results must be the same bits on every backend, so the compiler may not fuse a multiply with an add.
# Kernels read byte buffers as numbers, hence no strict aliasing.
set(host_options -ffp-contract=off -fno-strict-aliasing -fno-semantic-interposition)
# Looking for warnings takes time, and they are of no use to someone who only wants the program.
if(GPUDIFF_WERROR)
  list(APPEND host_options -Wall -Wextra -Wpedantic -Wshadow -Wconversion -Wno-sign-conversion -Wnon-virtual-dtor -Werror)
  if(CMAKE_CXX_COMPILER_ID STREQUAL "GNU" AND CMAKE_CXX_COMPILER_VERSION VERSION_LESS 13)
    # False alarms inside std::string and std::optional.
    list(APPEND host_options -Wno-restrict -Wno-stringop-overflow -Wno-maybe-uninitialized)
  endif()
else()
  # Collecting its garbage early takes GCC a tenth of a large unit's time, and saves it a quarter of its memory.
  list(APPEND host_options -w $<$<CXX_COMPILER_ID:GNU>:--param=ggc-min-heapsize=1000000>)
endif()
if(GPUDIFF_SANITIZE)
  # -Og compiles quicker than -O0, and the tests run much quicker.
  list(APPEND host_options $<$<CXX_COMPILER_ID:GNU>:-Og> -fsanitize=${GPUDIFF_SANITIZE} -fno-sanitize-recover=all -fno-omit-frame-pointer)
  # Relocating the checks' tables would be half of each start, and the tests start thousands of processes.
  target_link_options(gpudiff_options INTERFACE -fsanitize=${GPUDIFF_SANITIZE} -no-pie)
  # As shared libraries, GCC's UBSan and ASan do not share their options, and UBSan's reports miss the log.
  target_link_options(gpudiff_options INTERFACE "$<$<CXX_COMPILER_ID:GNU>:-static-libasan;-static-libubsan>")
  add_library(gpudiff_sanitizer_defaults OBJECT tests/sanitizers/defaults/exit_status.cpp)
  target_sources(gpudiff_options INTERFACE
    $<$<STREQUAL:$<TARGET_PROPERTY:TYPE>,EXECUTABLE>:$<TARGET_OBJECTS:gpudiff_sanitizer_defaults>>)
endif()
target_compile_options(gpudiff_options INTERFACE "$<$<COMPILE_LANGUAGE:CXX>:${host_options}>")
