include(GoogleTest)

function(redial_add_tests name)
  add_executable(${name} ${ARGN})
  target_link_libraries(${name} PRIVATE test_support redial_internal)
  target_include_directories(${name} BEFORE PRIVATE .)
  redial_compile_by_folder(${name})
  # Optimising the tests would take longer than running them.
  target_compile_options(${name} PRIVATE -O0)
  gtest_discover_tests(${name} DISCOVERY_MODE PRE_TEST NO_PRETTY_VALUES DISCOVERY_TIMEOUT 60
                       PROPERTIES TIMEOUT 300 LABELS ${name})
endfunction()

# These make no RPC, so they can run under ThreadSanitizer.
redial_add_tests(offline_tests
  supervisor/waits_test.cc
  diagnosis/call_rules_test.cc
  diagnosis/explain_test.cc
  log/log_test.cc
  options/environment_test.cc
  options/options_test.cc
  options/waiting_test.cc
  options/warnings_test.cc
  dial/reply_test.cc
  dial/traffic_record_test.cc
  dial/tunnel_exchange_test.cc
  route/route_test.cc
  route/target_test.cc
  runtime/runtime_test.cc
  supervisor/call_attempts_test.cc
  supervisor/fake_world.cc
  supervisor/simulation_test.cc
  supervisor/threads_test.cc
  supervisor/timing_test.cc)
target_compile_definitions(offline_tests PRIVATE
  "GRPC_HEADERS=\"$<JOIN:$<TARGET_PROPERTY:${redial_grpc},INTERFACE_INCLUDE_DIRECTORIES>,:>\"")

redial_add_tests(server_tests
  tls/renewal_test.cc
  dial/dead_peer_test.cc
  dial/hand_off_test.cc
  dial/offer_test.cc
  dial/other_job_test.cc
  grpc/socket_mutator_test.cc
  grpc/calls_that_do_not_wait_test.cc
  grpc/cancellation_test.cc
  grpc/connect_test.cc
  grpc/create_channel_test.cc
  grpc/differential_test.cc
  grpc/group_test.cc
  grpc/kills_test.cc
  grpc/operators_test.cc
  grpc/own_settings_test.cc
  grpc/readiness_test.cc
  grpc/retry_test.cc
  grpc/shared_backoff_test.cc
  grpc/sharing_test.cc
  grpc/soak_test.cc
  grpc/statuses_test.cc
  grpc/supervision_test.cc
  grpc/users_code_test.cc
  grpc/waiting_calls_test.cc
  diagnosis/call_causes_test.cc
  diagnosis/causes_test.cc
  diagnosis/late_ping_test.cc
  diagnosis/seeded_faults_test.cc
  diagnosis/tls_causes_test.cc
  dns/name_lookup_test.cc)
if(REDIAL_USES_OPENSSL)
  target_sources(server_tests PRIVATE diagnosis/fronts_test.cc)
endif()
target_link_libraries(server_tests PRIVATE health_proto)

add_executable(leave_main grpc/leave_main.cc)
target_link_libraries(leave_main PRIVATE redial echo_proto)
if(REDIAL_USES_OPENSSL)
  target_link_libraries(leave_main PRIVATE OpenSSL::SSL)
  target_compile_definitions(leave_main PRIVATE REDIAL_WITH_OPENSSL)
endif()
target_compile_definitions(server_tests PRIVATE "LEAVE_MAIN=\"$<TARGET_FILE:leave_main>\"")
add_dependencies(server_tests leave_main)

# The core's own search path, followed by the driver's, must not lead to a header of gRPC's.
set(folders "$<TARGET_PROPERTY:redial_core,INCLUDE_DIRECTORIES>;$<TARGET_PROPERTY:redial_driver,INCLUDE_DIRECTORIES>")
foreach(header grpc/grpc.h grpcpp/support/status.h redial/options.h)
  add_test(NAME core_cannot_include/${header} COMMAND_EXPAND_LISTS
           COMMAND ${CMAKE_CXX_COMPILER} -std=c++17 "-I$<JOIN:${folders},;-I>" -include ${header}
                   -M -x c++ /dev/null)
  set_tests_properties(core_cannot_include/${header} PROPERTIES
                       PASS_REGULAR_EXPRESSION "may include a gRPC header")
endforeach()

set(programs
  PATH=path_list_prepend:${PROJECT_BINARY_DIR}
  PATH=path_list_prepend:${PROJECT_BINARY_DIR}/examples)

function(redial_add_scripts python)
  foreach(script ${ARGN})
    add_test(NAME ${script} COMMAND ${python} -B ${CMAKE_CURRENT_SOURCE_DIR}/${script}.py)
    set_tests_properties(${script} PROPERTIES TIMEOUT 300 LABELS programs
      ENVIRONMENT PYTHONPATH=${CMAKE_CURRENT_SOURCE_DIR}/support:${PROJECT_BINARY_DIR}/python
      ENVIRONMENT_MODIFICATION "${programs}")
  endforeach()
endfunction()

redial_add_scripts(${REDIAL_PYTHON} cli/command_test cli/recipe_test examples/demos_test layers_test
                   packaging/parent_grpc_test)
if(REDIAL_BUILD_PYTHON)
  redial_add_scripts(${REDIAL_PYTHON} python/aio_test python/causes_test python/command_test
                     python/differential_test python/draining_test python/install_test
                     python/hosts_test python/misuse_test python/operators_test python/other_grpcio_test
                     python/parity_test python/process_test python/promises_test python/retry_test
                     python/routes_test python/sharing_test python/taken_over_test
                     python/upload_test python/waiting_test python/without_core_test)
endif()

set(REDIAL_TEST_PACKAGING "installed;shared;fetched" CACHE STRING
    "The ways to depend on redial that are tested, or OFF. The last two each build it again")
if(REDIAL_TEST_PACKAGING)
  foreach(route IN LISTS REDIAL_TEST_PACKAGING)
    add_test(NAME packaging/${route}
             COMMAND with_port ${CMAKE_CURRENT_SOURCE_DIR}/packaging/route.sh ${route}
                     ${PROJECT_BINARY_DIR})
    set_tests_properties(packaging/${route} PROPERTIES TIMEOUT 1200 LABELS packaging RUN_SERIAL ON
                         ENVIRONMENT_MODIFICATION "${programs}")
  endforeach()
endif()

# The C++ in the manual has to compile.
file(GLOB pages CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/README.md ${PROJECT_SOURCE_DIR}/docs/*.md)
add_custom_command(OUTPUT manual.cc DEPENDS docs/extract.py ${pages}
  COMMAND ${REDIAL_PYTHON} ${CMAKE_CURRENT_SOURCE_DIR}/docs/extract.py manual.cc ${pages})
add_library(manual OBJECT manual.cc)
target_link_libraries(manual PRIVATE redial greeter_proto spdlog::spdlog)
target_compile_options(manual PRIVATE -O0)
