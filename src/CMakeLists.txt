# The core, which knows no gRPC: a header of gRPC's does not compile here.
add_library(redial_core OBJECT
  supervisor/address_book.cc
  supervisor/attempt.cc
  supervisor/call_attempts.cc
  supervisor/call_list.cc
  supervisor/failure_account.cc
  supervisor/live_world.cc
  supervisor/member_state.cc
  supervisor/metrics.cc
  supervisor/on_connect.cc
  supervisor/published_state.cc
  supervisor/runner.cc
  supervisor/session.cc
  supervisor/supervisor.cc
  supervisor/waits.cc
  supervisor/while_connected.cc
  supervisor/while_disconnected.cc
  probe/grpc_verdict.cc
  probe/health.cc
  probe/local_facts.cc
  probe/probe.cc
  probe/socket_probe.cc
  dial/channel_sockets.cc
  dial/dead_peer.cc
  dial/dial.cc
  dial/hand_off.cc
  dial/kernel_facts.cc
  dial/listeners.cc
  dial/race.cc
  dial/reply.cc
  dial/route_dial.cc
  dial/tcp_dial.cc
  dial/tunnel_exchange.cc
  dns/address_order.cc
  dns/name_lookup.cc
  dns/shared_resolver.cc
  tls/memory_files.cc
  tls/pem.cc
  tls/renewal.cc
  tls/tls_session.cc
  tls/x509_facts.cc
  diagnosis/call_rules.cc
  diagnosis/cause.cc
  diagnosis/client_rules.cc
  diagnosis/explain.cc
  diagnosis/finding.cc
  diagnosis/front_faults.cc
  diagnosis/health_reply.cc
  diagnosis/health_rules.cc
  diagnosis/http2_errors.cc
  diagnosis/json.cc
  diagnosis/network_rules.cc
  diagnosis/print.cc
  diagnosis/protocol_rules.cc
  diagnosis/proxy_rules.cc
  diagnosis/status.cc
  diagnosis/stock_text.cc
  diagnosis/tls_rules.cc
  log/event_emitter.cc
  log/event_log.cc
  log/format.cc
  options/arguments.cc
  options/destination.cc
  options/environment.cc
  options/header.cc
  options/patterns.cc
  options/plan.cc
  options/service_config.cc
  options/validate.cc
  options/vocabulary.cc
  options/waiting.cc
  options/warnings.cc
  route/address.cc
  route/proxy.cc
  route/route.cc
  route/target.cc
  route/text.cc
  runtime/loop.cc
  runtime/process.cc
  runtime/serial_queue.cc
  runtime/system.cc
  runtime/workers.cc)
target_include_directories(redial_core BEFORE PRIVATE ../cmake/no_grpc)

function(redial_set_up_part part)
  set_target_properties(${part} PROPERTIES
    POSITION_INDEPENDENT_CODE ON
    CXX_VISIBILITY_PRESET hidden
    VISIBILITY_INLINES_HIDDEN ON)
  target_compile_options(${part} PRIVATE $<$<CXX_COMPILER_ID:Clang>:-Wthread-safety>)
  redial_compile_by_folder(${part})
endfunction()

set(core_libraries absl::cord absl::str_format absl::strings ${redial_cares} ${redial_spdlog}
    Threads::Threads ${CMAKE_DL_LIBS})
if(REDIAL_USES_OPENSSL)
  list(APPEND core_libraries OpenSSL::SSL OpenSSL::Crypto)
  target_compile_definitions(redial_core PUBLIC REDIAL_WITH_OPENSSL)
  if(REDIAL_ONLY_PYTHON AND OPENSSL_USE_STATIC_LIBS)
    target_compile_definitions(redial_core PRIVATE REDIAL_HAS_OWN_OPENSSL)
  endif()
endif()
target_compile_features(redial_core PUBLIC cxx_std_17)
target_include_directories(redial_core PUBLIC . ../include)
target_link_libraries(redial_core PUBLIC absl::status absl::statusor absl::time ${core_libraries}
                      nlohmann_json::nlohmann_json)
redial_set_up_part(redial_core)

# What the `redial` command and `python -m redial` have in common.
if(REDIAL_BUILD_COMMAND OR REDIAL_BUILD_PYTHON OR REDIAL_ONLY_PYTHON)
  find_package(CLI11 CONFIG REQUIRED)
  add_library(redial_command_core OBJECT command/execute.cc command/flags.cc command/results.cc
              command/status_line.cc command/terminal.cc)
  target_include_directories(redial_command_core BEFORE PRIVATE ../cmake/no_grpc)
  target_link_libraries(redial_command_core PRIVATE redial_core CLI11::CLI11)
  # Parsing flags takes no time, and optimising CLI11 takes much.
  target_compile_options(redial_command_core PRIVATE $<$<CONFIG:Release>:-Os>)
  redial_set_up_part(redial_command_core)
endif()
if(REDIAL_ONLY_PYTHON)
  return()
endif()

# The C++ driver, and the public entry points.
add_library(redial_driver OBJECT
  grpc/call_gate.cc
  grpc/call_status.cc
  grpc/channel_arguments.cc
  grpc/channel_driver.cc
  grpc/channel_maker.cc
  grpc/check.cc
  grpc/connect.cc
  grpc/connection.cc
  grpc/connection_state.cc
  grpc/create_channel.cc
  grpc/environment.cc
  grpc/grpc_probe.cc
  grpc/health_stub.cc
  grpc/open.cc
  grpc/retry.cc
  grpc/sharing.cc
  grpc/compat/credentials_mark.cc
  grpc/compat/early_goaway.cc
  grpc/compat/held_call.cc
  grpc/compat/own_calls.cc
  grpc/compat/private_fields.cc
  grpc/compat/queue.cc
  grpc/compat/self_test.cc
  grpc/compat/shared_backoff.cc
  grpc/compat/tls_credentials.cc
  grpc/compat/socket_mutator.cc)
target_link_libraries(redial_driver PUBLIC redial_core ${redial_grpc} ${redial_protobuf})
redial_set_up_part(redial_driver)
set(public_libraries ${redial_grpc} absl::status absl::statusor absl::time)
set(objects $<TARGET_OBJECTS:redial_core> $<TARGET_OBJECTS:redial_driver>)

# For the project's own programs, since the library hides all but its public API.
add_library(redial_internal STATIC EXCLUDE_FROM_ALL ${objects})
target_link_libraries(redial_internal INTERFACE redial_driver)
set_target_properties(redial_internal PROPERTIES LINKER_LANGUAGE CXX)

add_library(redial ${objects})
add_library(redial::redial ALIAS redial)
target_compile_features(redial PUBLIC cxx_std_17)
target_include_directories(redial PUBLIC
  $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>
  $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
target_link_libraries(redial PUBLIC ${public_libraries} PRIVATE ${redial_protobuf} ${core_libraries})
# The structs in the API grow, so a program is rebuilt for each minor version.
set_target_properties(redial PROPERTIES
  LINKER_LANGUAGE CXX
  VERSION ${PROJECT_VERSION}
  SOVERSION ${PROJECT_VERSION_MAJOR}.${PROJECT_VERSION_MINOR})
if(BUILD_SHARED_LIBS)
  target_link_options(redial PRIVATE
    "LINKER:--version-script=${PROJECT_SOURCE_DIR}/cmake/exports.map")
endif()

if(REDIAL_BUILD_COMMAND)
  add_executable(redial_command cli/check.cc cli/headers.cc cli/main.cc cli/wait.cc
                 $<TARGET_OBJECTS:redial_command_core>)
  redial_compile_by_folder(redial_command)
  if(REDIAL_STATIC_COMMAND)
    # The CMake targets of gRPC and abseil name their shared libraries, and pkg-config does not.
    find_package(PkgConfig REQUIRED)
    pkg_check_modules(archives REQUIRED grpc++ protobuf libcares openssl absl_cord absl_statusor)
    target_sources(redial_command PRIVATE ${objects})
    target_include_directories(redial_command PRIVATE . ../include ${archives_INCLUDE_DIRS})
    target_compile_features(redial_command PRIVATE cxx_std_17)
    target_link_libraries(redial_command PRIVATE -static -s nlohmann_json::nlohmann_json
                          -Wl,--start-group ${archives_STATIC_LDFLAGS} -Wl,--end-group)
  else()
    target_link_libraries(redial_command PRIVATE redial_internal)
  endif()
  set_target_properties(redial_command PROPERTIES
    OUTPUT_NAME redial
    RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
endif()
