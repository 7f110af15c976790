# Puts the package together in python/redial of the build folder. Its library has a C interface, for
# ctypes, and so serves every version of Python.
set(package ${CMAKE_CURRENT_BINARY_DIR}/redial)
add_library(redial_python MODULE native/command.cc native/direct_interface.cc native/interface.cc
            native/driver.cc native/mutators.cc native/news.cc native/request.cc
            ../src/grpc/compat/early_goaway.cc ../src/grpc/compat/socket_mutator.cc)
target_link_libraries(redial_python PRIVATE redial_core redial_command_core)
target_include_directories(redial_python BEFORE PRIVATE ../cmake/no_grpc)
target_link_options(redial_python PRIVATE LINKER:--no-undefined
  "LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/native/exports.map")
set_target_properties(redial_python PROPERTIES OUTPUT_NAME redial-core LIBRARY_OUTPUT_DIRECTORY ${package})
redial_set_up_part(redial_python)

file(GLOB_RECURSE files CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR}/redial
     redial/*.py redial/py.typed)
foreach(file IN LISTS files)
  configure_file(redial/${file} ${package}/${file} COPYONLY)
endforeach()
