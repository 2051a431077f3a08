# gpudiff_unite(VARIABLE NAME SOURCE...) sets VARIABLE to one generated source that includes all of those given. Most of
# a file's time goes into the same headers and standard templates as its neighbours', so this takes far less.
# The price: file-local names must be unique within a unit.
#
# CMake's own unity build writes absolute paths, which keep ccache from serving another checkout, and leaves out CUDA.
function(gpudiff_unite variable name)
  if(NOT GPUDIFF_UNITY)
    set(${variable} ${ARGN} PARENT_SCOPE)
    return()
  endif()
  set(includes "")
  foreach(source IN LISTS ARGN)
    cmake_path(RELATIVE_PATH source BASE_DIRECTORY ${PROJECT_SOURCE_DIR})
    cmake_path(GET source EXTENSION LAST_ONLY extension)
    string(APPEND includes "#include \"${source}\"\n")
  endforeach()
  set(unit ${PROJECT_BINARY_DIR}/units/${name}${extension})
  file(CONFIGURE OUTPUT ${unit} CONTENT "${includes}")
  set(${variable} ${unit} PARENT_SCOPE)
endfunction()
