add_library(gpudiff_options INTERFACE)
target_include_directories(gpudiff_options INTERFACE
  ${PROJECT_SOURCE_DIR} ${PROJECT_SOURCE_DIR}/src ${PROJECT_SOURCE_DIR}/include)
target_include_directories(gpudiff_options SYSTEM INTERFACE ${gpudiff_dependency_includes})
target_compile_definitions(gpudiff_options INTERFACE SPDLOG_FMT_EXTERNAL)

# Results must be the same bits on every backend, so the compiler may not fuse a multiply with an add.
# Kernels read byte buffers as numbers, hence no strict aliasing.
set(host_options -ffp-contract=off -fno-strict-aliasing -fno-semantic-interposition
  -Wall -Wextra -Wpedantic -Wshadow -Wconversion -Wno-sign-conversion -Wnon-virtual-dtor)
if(CMAKE_CXX_COMPILER_ID STREQUAL "GNU" AND CMAKE_CXX_COMPILER_VERSION VERSION_LESS 13)
  # False alarms inside std::string and std::optional.
  list(APPEND host_options -Wno-restrict -Wno-stringop-overflow -Wno-maybe-uninitialized)
endif()
if(GPUDIFF_WERROR)
  list(APPEND host_options -Werror)
endif()
if(GPUDIFF_SANITIZE)
  list(APPEND host_options -fsanitize=${GPUDIFF_SANITIZE} -fno-sanitize-recover=all -fno-omit-frame-pointer)
  # Relocating the checks' tables would be half of each start, and the tests start thousands of processes.
  target_link_options(gpudiff_options INTERFACE -fsanitize=${GPUDIFF_SANITIZE} -no-pie)
endif()
target_compile_options(gpudiff_options INTERFACE "$<$<COMPILE_LANGUAGE:CXX>:${host_options}>")

set(gpudiff_standard_headers <algorithm> <array> <atomic> <chrono> <cmath> <condition_variable> <functional> <map>
  <memory> <mutex> <optional> <set> <span> <string> <system_error> <variant> <vector>)
