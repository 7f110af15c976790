find_package(benchmark CONFIG REQUIRED)

add_executable(bench_client client.cc meter.cc)
target_link_libraries(bench_client PRIVATE redial servers absl::synchronization ${CMAKE_DL_LIBS})
# So that gRPC's shared library calls the socket functions in meter.cc.
set_target_properties(bench_client PROPERTIES ENABLE_EXPORTS ON)

add_executable(benchmarks fleet.cc main.cc overhead.cc recovery.cc scale.cc)
redial_compile_by_folder(benchmarks)
target_link_libraries(benchmarks PRIVATE redial_internal servers benchmark::benchmark)
target_compile_definitions(benchmarks PRIVATE "BENCH_CLIENT=\"$<TARGET_FILE:bench_client>\"")
add_dependencies(benchmarks bench_client echo_server)
