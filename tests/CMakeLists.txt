find_package(GTest QUIET)
if(NOT TARGET GTest::gmock)
  message(STATUS "GoogleTest and GoogleMock were not found: building without tests")
  return()
endif()
include(GoogleTest)
include(emulation/emulation.cmake)

if(TARGET gpudiff_emulated_cuda)
  add_library(gpudiff_emulated_library STATIC $<TARGET_OBJECTS:gpudiff_common> $<TARGET_OBJECTS:gpudiff_emulated_cuda>
    $<TARGET_OBJECTS:gpudiff_emulation_runtime>)
  set_target_properties(gpudiff_emulated_library PROPERTIES LINKER_LANGUAGE CXX)
  target_link_libraries(gpudiff_emulated_library PRIVATE ${gpudiff_static_libraries})
  set(product_for_tests gpudiff_emulated_library)
  add_executable(gpudiff_emulated $<TARGET_OBJECTS:gpudiff_cli>)
  target_link_libraries(gpudiff_emulated PRIVATE ${product_for_tests} gpudiff_options)
else()
  set(product_for_tests gpudiff_library)
endif()

# add_test_unit(NAME FOLDER...) defines the objects gpudiff_NAME_suite.
function(add_test_unit name)
  list(TRANSFORM ARGN APPEND /*.cpp OUTPUT_VARIABLE patterns)
  file(GLOB sources CONFIGURE_DEPENDS ${patterns})
  gpudiff_unite(units ${name}_tests ${sources})
  add_library(gpudiff_${name}_suite OBJECT ${units})
  target_link_libraries(gpudiff_${name}_suite PUBLIC gpudiff_options GTest::gmock)
  target_compile_definitions(gpudiff_${name}_suite PRIVATE
    GPUDIFF_SOURCE_DIR="${PROJECT_SOURCE_DIR}" GPUDIFF_BINARY_DIR="${PROJECT_BINARY_DIR}")
  set_source_files_properties(${units} PROPERTIES COMPILE_OPTIONS -Og)  # Optimising takes longer than running them.
endfunction()

add_test_unit(kernel kernels)
add_test_unit(layer support core io remote formats weights engine models catalog audit report)
add_test_unit(op ops)
add_test_unit(program jobs cli compat fuzz)
set(suites gpudiff_kernel_suite gpudiff_layer_suite gpudiff_op_suite gpudiff_program_suite)

# For a cross-build: these tests start no other process, so they run under an emulator.
add_executable(gpudiff_kernel_tests EXCLUDE_FROM_ALL $<TARGET_OBJECTS:gpudiff_kernel_suite>)
target_link_libraries(gpudiff_kernel_tests PRIVATE gpudiff_options ${product_for_tests} GTest::gmock GTest::gtest_main)

# A program written for the latest release, which sees the public header alone.
add_executable(gpudiff_released_example compat/0.2.0/library/describe_checkpoint.cpp)
target_link_libraries(gpudiff_released_example PRIVATE gpudiff::gpudiff)
if(GPUDIFF_SANITIZE)
  target_link_libraries(gpudiff_released_example PRIVATE gpudiff_options)
endif()

if(gpudiff_has_cuda)
  # These call the CUDA runtime as a caller would.
  add_test_unit(resident resident)
  target_include_directories(gpudiff_resident_suite SYSTEM PUBLIC ${CUDAToolkit_INCLUDE_DIRS})
endif()

add_executable(gpudiff_tests ${PROJECT_SOURCE_DIR}/src/cli/progress.cpp)
target_link_libraries(gpudiff_tests PRIVATE ${suites} ${product_for_tests} GTest::gtest_main)
add_dependencies(gpudiff_tests gpudiff gpudiff_released_example)
if(TARGET gpudiff_emulated)
  add_test_unit(emulated emulated)
  target_include_directories(gpudiff_emulated_suite SYSTEM PRIVATE ${CUDAToolkit_INCLUDE_DIRS})
  target_link_libraries(gpudiff_tests PRIVATE gpudiff_emulated_suite gpudiff_resident_suite)
  add_dependencies(gpudiff_tests gpudiff_emulated gpudiff_emulated_nvml)
endif()
if(GPUDIFF_SANITIZE)
  # The product, with a fault that each sanitizer must report.
  add_executable(gpudiff_planted $<TARGET_OBJECTS:gpudiff_cli> sanitizers/planted/faults.cpp)
  target_link_libraries(gpudiff_planted PRIVATE gpudiff_library gpudiff_options)
  add_test_unit(sanitizer sanitizers)
  target_link_libraries(gpudiff_tests PRIVATE gpudiff_sanitizer_suite)
  add_dependencies(gpudiff_tests gpudiff_planted)
endif()
gtest_discover_tests(gpudiff_tests DISCOVERY_MODE PRE_TEST NO_PRETTY_VALUES)

if(gpudiff_has_cuda)
  # The same suites on the real runtime. Without a GPU they have no CUDA tests to run.
  add_executable(gpudiff_gpu_tests ${PROJECT_SOURCE_DIR}/src/cli/progress.cpp)
  target_link_libraries(gpudiff_gpu_tests PRIVATE ${suites} gpudiff_resident_suite gpudiff_library GTest::gtest_main)
  target_link_options(gpudiff_gpu_tests PRIVATE -static-libstdc++ -static-libgcc)
  gtest_discover_tests(gpudiff_gpu_tests DISCOVERY_MODE PRE_TEST NO_PRETTY_VALUES TEST_PREFIX gpu. TEST_FILTER */cuda)
endif()
