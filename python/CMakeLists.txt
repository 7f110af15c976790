# Puts the package together in python/redial of the build folder.
find_package(pybind11 CONFIG REQUIRED)

set(package ${CMAKE_CURRENT_BINARY_DIR}/redial)
Python_add_library(redial_python MODULE WITH_SOABI
  native/call.cc native/interpreter.cc native/module.cc native/options.cc)
target_link_libraries(redial_python PRIVATE pybind11::headers)
target_link_options(redial_python PRIVATE
  "LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/native/exports.map" LINKER:--exclude-libs,ALL)
set_target_properties(redial_python PROPERTIES
  OUTPUT_NAME _native
  LIBRARY_OUTPUT_DIRECTORY ${package}
  CXX_VISIBILITY_PRESET hidden)
redial_compile_by_folder(redial_python)

file(GLOB_RECURSE files CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR}/redial
     redial/*.py redial/*.pyi redial/py.typed)
foreach(file IN LISTS files)
  configure_file(redial/${file} ${package}/${file} COPYONLY)
endforeach()

target_link_libraries(redial_python PRIVATE redial_core redial_driver)
if(REDIAL_SELF_CONTAINED)
  # The library keeps the headers of its dependencies, and takes their archives in place of their
  # shared libraries. Debian's archives of abseil, RE2 and protobuf are not position-independent. The
  # first two travel in the wheel instead, and only an interceptor written in C++ would need the third.
  set(archives)
  foreach(name grpc++ grpc gpr upb address_sorting cares ssl crypto z)
    find_library(${name}_archive lib${name}.a REQUIRED)
    list(APPEND archives ${${name}_archive})
  endforeach()
  get_filename_component(folder ${grpc_archive} DIRECTORY)
  file(GLOB travelling ${folder}/libabsl_*.so ${folder}/libre2.so)
  set_property(TARGET redial_core PROPERTY LINK_LIBRARIES nlohmann_json::nlohmann_json)
  set_property(TARGET redial_core redial_driver PROPERTY INTERFACE_LINK_LIBRARIES "")
  target_compile_definitions(redial_core PUBLIC REDIAL_WITHOUT_PROTOBUF SPDLOG_FMT_EXTERNAL
                             FMT_HEADER_ONLY)
  target_link_libraries(redial_python PRIVATE -Wl,--start-group ${archives} -Wl,--end-group
                        ${travelling} Threads::Threads ${CMAKE_DL_LIBS})
  # With the old kind of tag, the search path also holds for what those libraries need.
  target_link_options(redial_python PRIVATE LINKER:--as-needed LINKER:--gc-sections
                      LINKER:--strip-all LINKER:--disable-new-dtags)
  set_target_properties(redial_python PROPERTIES BUILD_WITH_INSTALL_RPATH ON
                        INSTALL_RPATH $ORIGIN/_libraries)
else()
  target_link_libraries(redial_python PRIVATE absl::synchronization)
endif()
