include(GNUInstallDirs)
include(CMakePackageConfigHelpers)

set(share ${PROJECT_BINARY_DIR}/share)
file(MAKE_DIRECTORY ${share})
add_custom_command(OUTPUT ${share}/gpudiff.1 ${share}/gpudiff
  COMMAND gpudiff man > ${share}/gpudiff.1
  COMMAND gpudiff completion > ${share}/gpudiff
  DEPENDS gpudiff)
add_custom_target(gpudiff_shell_files DEPENDS ${share}/gpudiff.1 ${share}/gpudiff)

install(TARGETS gpudiff)
# Installing works after building only the target gpudiff, so it makes these two itself.
install(CODE "execute_process(COMMAND \"${CMAKE_COMMAND}\" --build \"${PROJECT_BINARY_DIR}\"
  --target gpudiff_shell_files OUTPUT_QUIET COMMAND_ERROR_IS_FATAL ANY)")
install(FILES ${share}/gpudiff.1 DESTINATION ${CMAKE_INSTALL_MANDIR}/man1)
install(FILES ${share}/gpudiff DESTINATION ${CMAKE_INSTALL_DATADIR}/bash-completion/completions)
install(FILES docs/manifest.schema.json DESTINATION ${CMAKE_INSTALL_DATADIR}/gpudiff)
install(FILES README.md LICENSE NOTICE DESTINATION ${CMAKE_INSTALL_DOCDIR})
install(DIRECTORY docs DESTINATION ${CMAKE_INSTALL_DOCDIR})

set(package_folder ${CMAKE_INSTALL_LIBDIR}/cmake/gpudiff)
install(TARGETS gpudiff_library)
install(DIRECTORY include/gpudiff TYPE INCLUDE)
configure_package_config_file(cmake/gpudiffConfig.cmake.in gpudiffConfig.cmake
  INSTALL_DESTINATION ${package_folder} PATH_VARS CMAKE_INSTALL_LIBDIR CMAKE_INSTALL_INCLUDEDIR)
write_basic_package_version_file(gpudiffConfigVersion.cmake COMPATIBILITY AnyNewerVersion)
install(FILES ${PROJECT_BINARY_DIR}/gpudiffConfig.cmake ${PROJECT_BINARY_DIR}/gpudiffConfigVersion.cmake
  DESTINATION ${package_folder})

if(NOT GPUDIFF_GPUS STREQUAL "all")
  file(WRITE ${PROJECT_BINARY_DIR}/CPackConfig.cmake
    "message(FATAL_ERROR \"A package carries code for all GPUs: configure with -DGPUDIFF_GPUS=all\")\n")
  return()
endif()
set(CPACK_GENERATOR TGZ DEB)
set(CPACK_STRIP_FILES ON)
set(CPACK_PACKAGE_CONTACT "The gpudiff maintainers")
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION science)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
include(CPack)
