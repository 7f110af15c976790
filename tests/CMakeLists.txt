include(GoogleTest)

function(redial_add_tests name)
  add_executable(${name} ${ARGN})
  target_link_libraries(${name} PRIVATE test_support redial_objects)
  # Optimising the tests would take longer than running them.
  target_compile_options(${name} PRIVATE -O0)
  gtest_discover_tests(${name} DISCOVERY_MODE PRE_TEST NO_PRETTY_VALUES DISCOVERY_TIMEOUT 60
                       PROPERTIES TIMEOUT 300 LABELS ${name})
endfunction()

# These make no RPC, so they can run under ThreadSanitizer.
redial_add_tests(offline_tests
  connection/waits_test.cc
  diagnosis/explain_test.cc
  log/log_test.cc
  options/options_test.cc
  runtime/runtime_test.cc
  schedule/schedule_test.cc
  target/route_test.cc
  target/target_test.cc)

redial_add_tests(server_tests
  connection/connect_test.cc
  connection/kills_test.cc
  connection/retry_test.cc
  connection/waiting_calls_test.cc
  diagnosis/causes_test.cc
  supervisor/supervisor_test.cc)
target_link_libraries(server_tests PRIVATE health_proto)

add_executable(leave_main connection/leave_main.cc)
target_link_libraries(leave_main PRIVATE redial echo_proto)
target_compile_definitions(server_tests PRIVATE "LEAVE_MAIN=\"$<TARGET_FILE:leave_main>\"")
add_dependencies(server_tests leave_main)
