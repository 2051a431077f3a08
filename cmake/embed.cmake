# gpudiff_embed(NAME FILE...) joins text files into a string literal, which a source takes with
# #include "embedded/NAME.inc".
function(gpudiff_embed name)
  set(literal "")
  foreach(path IN LISTS ARGN)
    file(READ ${path} text)
    string(APPEND literal "R\"embedded(${text})embedded\"\n")
  endforeach()
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${ARGN})
  set(target ${PROJECT_BINARY_DIR}/generated/embedded/${name}.inc)
  file(WRITE ${target}.new "${literal}")
  configure_file(${target}.new ${target} COPYONLY)
endfunction()

file(GLOB key_tables CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/components/*.keys)
gpudiff_embed(key_tables ${key_tables})
gpudiff_embed(catalog ${PROJECT_SOURCE_DIR}/components/catalog.json)
target_include_directories(gpudiff_options INTERFACE ${PROJECT_BINARY_DIR}/generated)
