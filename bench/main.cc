#include <sys/resource.h>

#include <iostream>

#include <benchmark/benchmark.h>

int main(int argc, char** argv) try {
  rlimit limit{};  // for 10,000 connections, in the clients and servers that inherit it
  getrlimit(RLIMIT_NOFILE, &limit);
  limit.rlim_cur = limit.rlim_max;
  setrlimit(RLIMIT_NOFILE, &limit);
  for (const char* name : {"grpc_proxy", "https_proxy", "http_proxy"}) unsetenv(name);
  benchmark::Initialize(&argc, argv);
  if (benchmark::ReportUnrecognizedArguments(argc, argv)) return 2;
  benchmark::RunSpecifiedBenchmarks();
} catch (const std::exception& error) {
  std::cerr << error.what() << "\n";
  return 1;
}
