redial_add_proto(echo_proto echo.proto)

# Servers and sockets, shared by the tests and the benchmarks.
add_library(servers STATIC name_server.cc process.cc server.cc sockets.cc)
redial_compile_by_folder(servers)
target_include_directories(servers PUBLIC ..)
target_link_libraries(servers PUBLIC echo_proto absl::strings absl::time Threads::Threads)

add_executable(echo_server echo_server.cc)
target_link_libraries(echo_server PRIVATE servers)
target_compile_definitions(servers PRIVATE "ECHO_SERVER=\"${CMAKE_CURRENT_BINARY_DIR}/echo_server\"")

if(REDIAL_BUILD_TESTS)
  find_package(GTest CONFIG REQUIRED)
  redial_add_proto(health_proto health.proto)
  add_library(test_support STATIC calls.cc certificates.cc network.cc testing.cc)
  target_link_libraries(test_support PUBLIC servers redial_internal GTest::gmock GTest::gtest)
  target_compile_definitions(test_support PRIVATE
                             "OWN_NETWORK=\"${CMAKE_CURRENT_SOURCE_DIR}/own_network.sh\"")
  target_compile_options(test_support PRIVATE -O0)
  redial_compile_by_folder(test_support)
  add_dependencies(test_support echo_server)
endif()
