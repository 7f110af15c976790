# The command reads targets and proxy variables with these too, and a shared library hides them.
set(route_sources
  route/address.cc
  route/proxy.cc
  route/route.cc
  route/target.cc
  route/text.cc)

# The tests and benchmarks link these objects, because the library hides all but its public API.
add_library(redial_objects OBJECT
  connection/broken_calls.cc
  connection/call_gate.cc
  connection/check.cc
  connection/connect.cc
  connection/connection.cc
  connection/create_channel.cc
  connection/event_log.cc
  connection/held_call.cc
  connection/link.cc
  connection/live_world.cc
  connection/on_connect.cc
  connection/open.cc
  connection/published_state.cc
  connection/retry.cc
  connection/waits.cc
  supervisor/attempts.cc
  supervisor/event_emitter.cc
  supervisor/failures.cc
  supervisor/readiness.cc
  supervisor/supervisor.cc
  channel/address_check.cc
  channel/arguments.cc
  channel/certificates.cc
  channel/channel_maker.cc
  channel/dialer.cc
  channel/dns_message.cc
  channel/grpc_probe.cc
  channel/health.cc
  channel/memory_files.cc
  channel/name_verifier.cc
  channel/own_calls.cc
  channel/responder.cc
  channel/state_watch.cc
  channel/steering.cc
  probe/certificate.cc
  probe/knock.cc
  probe/listeners.cc
  probe/lookup.cc
  probe/probe.cc
  probe/probe_queue.cc
  probe/reply.cc
  probe/socket_probe.cc
  probe/tcp_dial.cc
  probe/tls_session.cc
  diagnosis/cause.cc
  diagnosis/explain.cc
  diagnosis/finding.cc
  diagnosis/health_rules.cc
  diagnosis/network_rules.cc
  diagnosis/protocol_rules.cc
  diagnosis/proxy_rules.cc
  diagnosis/status.cc
  diagnosis/tls_rules.cc
  log/format.cc
  options/destination.cc
  options/environment.cc
  options/pem.cc
  options/plan.cc
  options/service_config.cc
  options/validate.cc
  runtime/grpc_queue.cc
  runtime/loop.cc
  runtime/process.cc
  runtime/serial_queue.cc
  runtime/system.cc
  runtime/workers.cc
  ${route_sources})

set(public_libraries ${redial_grpc} absl::status absl::statusor absl::time)
set(private_libraries ${redial_protobuf} absl::cord absl::str_format absl::strings
    ${redial_cares} spdlog::spdlog Threads::Threads ${CMAKE_DL_LIBS})
if(REDIAL_USES_OPENSSL)
  list(APPEND private_libraries OpenSSL::SSL OpenSSL::Crypto)
  target_compile_definitions(redial_objects PUBLIC REDIAL_WITH_OPENSSL)
endif()

target_compile_features(redial_objects PUBLIC cxx_std_17)
target_include_directories(redial_objects PUBLIC . ../include)
target_link_libraries(redial_objects PUBLIC ${public_libraries} ${private_libraries}
                      nlohmann_json::nlohmann_json)
set_target_properties(redial_objects PROPERTIES
  POSITION_INDEPENDENT_CODE ON
  CXX_VISIBILITY_PRESET hidden
  VISIBILITY_INLINES_HIDDEN ON)

redial_compile_by_folder(redial_objects)

add_library(redial $<TARGET_OBJECTS:redial_objects>)
add_library(redial::redial ALIAS redial)
target_compile_features(redial PUBLIC cxx_std_17)
target_include_directories(redial PUBLIC
  $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>
  $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
target_link_libraries(redial PUBLIC ${public_libraries} PRIVATE ${private_libraries})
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
  find_package(CLI11 CONFIG REQUIRED)
  add_executable(redial_command cli/check.cc cli/command.cc cli/flags.cc cli/main.cc cli/print.cc
                 cli/terminal.cc cli/wait.cc)
  if(BUILD_SHARED_LIBS)
    target_sources(redial_command PRIVATE ${route_sources})
  endif()
  redial_compile_by_folder(redial_command)
  target_include_directories(redial_command PRIVATE .)
  target_link_libraries(redial_command PRIVATE redial absl::str_format absl::strings CLI11::CLI11
                        nlohmann_json::nlohmann_json spdlog::spdlog)
  set_target_properties(redial_command PROPERTIES
    OUTPUT_NAME redial
    RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
endif()
