# Finds the dependencies, and names gRPC's in redial_grpc, redial_protobuf and redial_cares.

# A parent project that has already found or built one of these keeps its own.
macro(redial_find target)
  if(NOT TARGET ${target})
    find_package(${ARGN})
  endif()
endmacro()

# Sets `result` to the first of the targets that exists. Failing that it finds `package`, unless the
# parent's gRPC builds its own: two copies of a library in one program do not work.
macro(redial_find_beside_grpc result provider package)
  set(${result} "")
  foreach(candidate ${ARGN})
    if(NOT ${result} AND TARGET ${candidate})
      set(${result} ${candidate})
    endif()
  endforeach()
  if(NOT ${result} AND TARGET grpc++ AND "${${provider}}" STREQUAL "module")
    message(FATAL_ERROR "redial needs the ${package} that this project's gRPC builds, and finds no "
                        "target for it. Set ${provider} to package.")
  elseif(NOT ${result})
    find_package(${package} REQUIRED)
    set(${result} ${ARGV3})
  endif()
endmacro()

function(redial_refuse_a_later_grpc)
  if(TARGET grpc++)
    message(FATAL_ERROR "This project adds its own gRPC after redial, which has already found "
                        "another on the system. Add gRPC first.")
  endif()
endfunction()

redial_find(Threads::Threads Threads REQUIRED)
redial_find(spdlog::spdlog spdlog CONFIG REQUIRED)
redial_find(nlohmann_json::nlohmann_json nlohmann_json 3.9 CONFIG REQUIRED)
set(redial_spdlog spdlog::spdlog)
# These builds take only its headers. Its own target for that would still bring the library of fmt.
if(REDIAL_ONLY_PYTHON OR REDIAL_STATIC_COMMAND)
  set(redial_spdlog "")
  add_compile_definitions(SPDLOG_FMT_EXTERNAL FMT_HEADER_ONLY)
endif()

# The wheel takes each of these as an archive, where its build has only that.
if(REDIAL_ONLY_PYTHON)
  find_package(absl CONFIG REQUIRED)
  find_package(OpenSSL 1.1.1 REQUIRED)
  find_library(redial_cares NAMES cares_static cares REQUIRED)
  set(REDIAL_USES_OPENSSL ON)
  return()
endif()

# gRPC's targets have no namespace where a project builds it, with FetchContent or add_subdirectory.
if(TARGET grpc++)
  set(redial_grpc grpc++)
  get_target_property(grpc_folder grpc++ SOURCE_DIR)
  get_directory_property(grpc_version DIRECTORY ${grpc_folder} DEFINITION gRPC_CPP_VERSION)
  if(REDIAL_INSTALL)
    message(FATAL_ERROR "redial cannot be installed with a gRPC that this project builds. Set "
                        "REDIAL_INSTALL to OFF.")
  endif()
else()
  # gRPC's package finds the protobuf that it was built with, which on Debian has no package file.
  redial_find(gRPC::grpc++ gRPC CONFIG REQUIRED)
  set(redial_grpc gRPC::grpc++)
  set(grpc_version ${gRPC_VERSION})
  cmake_language(DEFER DIRECTORY ${CMAKE_SOURCE_DIR} CALL redial_refuse_a_later_grpc)
endif()
if(grpc_version AND grpc_version VERSION_LESS 1.51)
  message(FATAL_ERROR "redial needs gRPC 1.51 or later, and this is ${grpc_version}.")
endif()

redial_find_beside_grpc(redial_protobuf gRPC_PROTOBUF_PROVIDER Protobuf protobuf::libprotobuf libprotobuf)
redial_find_beside_grpc(redial_abseil gRPC_ABSL_PROVIDER absl absl::statusor)
redial_find_beside_grpc(redial_cares gRPC_CARES_PROVIDER c-ares c-ares::cares c-ares)

# BoringSSL, which gRPC builds by default, has OpenSSL's symbols. With both, the TLS probe crashes.
set(REDIAL_USES_OPENSSL OFF)
if(TARGET gRPC::ssl OR (TARGET grpc++ AND NOT gRPC_SSL_PROVIDER STREQUAL "package"))
  message(STATUS "redial: this gRPC does not use OpenSSL, so the TLS probe is left out")
elseif(REDIAL_WITH_OPENSSL)
  redial_find(OpenSSL::SSL OpenSSL 1.1.1)
  if(TARGET OpenSSL::SSL)
    set(REDIAL_USES_OPENSSL ON)
  endif()
endif()
