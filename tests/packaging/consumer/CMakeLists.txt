# A user's project. It gets redial from git if REDIAL_GIT_URL is set, and from an install otherwise.
cmake_minimum_required(VERSION 3.22)
project(consumer LANGUAGES CXX)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)

if(REDIAL_GIT_URL)
  include(FetchContent)
  FetchContent_Declare(redial GIT_REPOSITORY ${REDIAL_GIT_URL} GIT_TAG main)
  FetchContent_MakeAvailable(redial)
else()
  find_package(redial 0.1 REQUIRED)
endif()

add_executable(program main.cc dial.cc)
target_link_libraries(program PRIVATE redial::redial)

add_library(plugin MODULE dial.cc)
target_link_libraries(plugin PRIVATE redial::redial)
add_executable(host host.cc)
target_link_libraries(host PRIVATE ${CMAKE_DL_LIBS})
