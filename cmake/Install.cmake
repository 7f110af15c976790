# Every installed path is relative, so the prefix can be moved.
include(CMakePackageConfigHelpers)
set(package_dir ${CMAKE_INSTALL_LIBDIR}/cmake/redial)

install(TARGETS redial EXPORT redialTargets)
install(DIRECTORY include/redial TYPE INCLUDE)
set_target_properties(redial PROPERTIES INSTALL_RPATH_USE_LINK_PATH ON)
if(REDIAL_BUILD_COMMAND)
  set_target_properties(redial_command PROPERTIES INSTALL_RPATH_USE_LINK_PATH ON)
  install(TARGETS redial_command)
endif()

install(EXPORT redialTargets NAMESPACE redial:: DESTINATION ${package_dir})
configure_file(cmake/redialConfig.cmake.in redialConfig.cmake @ONLY)
# Later releases keep the API, so any newer version will do.
write_basic_package_version_file(redialConfigVersion.cmake COMPATIBILITY AnyNewerVersion)
install(FILES ${PROJECT_BINARY_DIR}/redialConfig.cmake
              ${PROJECT_BINARY_DIR}/redialConfigVersion.cmake
        DESTINATION ${package_dir})

# A static library needs all of its dependencies on the plain `pkg-config --libs` line.
set(pc_requires "grpc++ absl_status absl_statusor absl_time")
if(NOT BUILD_SHARED_LIBS)
  string(APPEND pc_requires " protobuf absl_cord absl_str_format absl_strings libcares spdlog")
  if(REDIAL_USES_OPENSSL)
    string(APPEND pc_requires " libssl libcrypto")
  endif()
endif()
file(RELATIVE_PATH pc_to_lib ${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig ${CMAKE_INSTALL_FULL_LIBDIR})
file(RELATIVE_PATH pc_to_include ${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig
     ${CMAKE_INSTALL_FULL_INCLUDEDIR})
configure_file(cmake/redial.pc.in redial.pc @ONLY)
install(FILES ${PROJECT_BINARY_DIR}/redial.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)
