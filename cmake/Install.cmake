include(CMakePackageConfigHelpers)
set(package_dir ${CMAKE_INSTALL_LIBDIR}/cmake/dlock)

install(TARGETS dlock EXPORT dlockTargets)
install(DIRECTORY include/dlock TYPE INCLUDE)
install(EXPORT dlockTargets NAMESPACE dlock:: DESTINATION ${package_dir})
if(DLOCK_BUILD_CLI)
  install(TARGETS dlock_cli)
endif()

configure_package_config_file(cmake/dlockConfig.cmake.in dlockConfig.cmake
  INSTALL_DESTINATION ${package_dir})
# A program written against a release works with every later one.
write_basic_package_version_file(dlockConfigVersion.cmake COMPATIBILITY AnyNewerVersion)
install(FILES ${PROJECT_BINARY_DIR}/dlockConfig.cmake ${PROJECT_BINARY_DIR}/dlockConfigVersion.cmake
  DESTINATION ${package_dir})
