# gpudiff_unite(TARGET) compiles the sources of each folder as one unit. Most of a file's time goes into instantiating
# the same standard templates as its neighbours, so this takes under half as long. The price: file-local names must be
# unique within a folder.
function(gpudiff_unite target)
  set_target_properties(${target} PROPERTIES UNITY_BUILD ${GPUDIFF_UNITY} UNITY_BUILD_MODE GROUP)
  get_target_property(sources ${target} SOURCES)
  foreach(source IN LISTS sources)
    cmake_path(RELATIVE_PATH source BASE_DIRECTORY ${PROJECT_SOURCE_DIR} OUTPUT_VARIABLE relative)
    cmake_path(GET relative PARENT_PATH folder)
    string(MAKE_C_IDENTIFIER ${folder} group)
    set_source_files_properties(${source} PROPERTIES UNITY_GROUP ${group})
  endforeach()
endfunction()
