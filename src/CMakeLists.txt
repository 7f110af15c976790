# The tests and benchmarks link these objects, because the library hides all but its public API.
add_library(redial_objects OBJECT
  connection/check.cc
  connection/connect.cc
  connection/connection.cc
  connection/method_timeouts.cc
  connection/open.cc
  connection/retry.cc
  connection/waiting_calls.cc
  supervisor/board.cc
  supervisor/inquiry.cc
  supervisor/narrator.cc
  supervisor/supervisor.cc
  diagnosis/cause.cc
  diagnosis/channels.cc
  diagnosis/explain.cc
  diagnosis/finding.cc
  diagnosis/health.cc
  diagnosis/listeners.cc
  diagnosis/lookup.cc
  diagnosis/probe.cc
  diagnosis/reply.cc
  diagnosis/status.cc
  diagnosis/survey.cc
  diagnosis/tcp_dial.cc
  diagnosis/tls_session.cc
  diagnosis/trial.cc
  log/event_log.cc
  log/format.cc
  schedule/schedule.cc
  options/arguments.cc
  options/pem.cc
  options/plan.cc
  options/validate.cc
  target/address.cc
  target/proxy.cc
  target/route.cc
  target/target.cc
  target/text.cc
  runtime/grpc_queue.cc
  runtime/loop.cc
  runtime/process.cc
  runtime/system.cc
  runtime/workers.cc)

set(public_libraries gRPC::grpc++ absl::status absl::statusor absl::time)
set(private_libraries protobuf::libprotobuf absl::cord absl::str_format absl::strings
    c-ares::cares spdlog::spdlog Threads::Threads ${CMAKE_DL_LIBS})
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
  add_executable(redial_command cli/flags.cc cli/main.cc cli/print.cc cli/wait.cc)
  target_include_directories(redial_command PRIVATE .)
  target_link_libraries(redial_command PRIVATE redial absl::str_format absl::strings CLI11::CLI11
                        nlohmann_json::nlohmann_json spdlog::spdlog)
  set_target_properties(redial_command PROPERTIES
    OUTPUT_NAME redial
    RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
endif()
