# A parent project that has already found or built one of these keeps its own.
macro(redial_find target)
  if(NOT TARGET ${target})
    find_package(${ARGN})
  endif()
endmacro()

redial_find(Threads::Threads Threads REQUIRED)
# gRPC's package finds the protobuf that it was built with, which on Debian has no package file.
redial_find(gRPC::grpc++ gRPC CONFIG REQUIRED)
redial_find(protobuf::libprotobuf Protobuf REQUIRED)
redial_find(absl::statusor absl CONFIG REQUIRED)
redial_find(c-ares::cares c-ares REQUIRED)
redial_find(spdlog::spdlog spdlog CONFIG REQUIRED)
redial_find(nlohmann_json::nlohmann_json nlohmann_json 3.9 CONFIG REQUIRED)

set(REDIAL_USES_OPENSSL OFF)
if(REDIAL_WITH_OPENSSL)
  redial_find(OpenSSL::SSL OpenSSL 1.1.1)
  if(TARGET OpenSSL::SSL)
    set(REDIAL_USES_OPENSSL ON)
  endif()
endif()
