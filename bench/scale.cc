// Many connections in one process.
#include "harness.h"

namespace redial::bench {
namespace {

double CpuPercent(const Usage& before, const Usage& after) {
  return 100 * (after.cpu - before.cpu) / (after.time - before.time);
}

void ThousandIdleConnections(benchmark::State& state) {
  while (state.KeepRunning()) {
    for (const std::string kind : {"redial", "grpc"}) {
      const Port port;
      const ServerProcess server(port.v4());
      server.Listen();
      const Client client(kind);
      client.Ask("open", 1000, port.v4());
      client.Ask("touch");
      Sleep(2);
      const Usage before = client.usage();
      Sleep(10);
      const Usage after = client.usage();
      state.counters[kind + ".threads"] = after.threads;
      state.counters[kind + ".MiB"] = after.memory_kib / 1024;
      state.counters[kind + ".cpu_percent"] = CpuPercent(before, after);
    }
  }
  state.counters["memory_ratio"] = state.counters["redial.MiB"] / state.counters["grpc.MiB"];
}
BENCHMARK(ThousandIdleConnections)->Apply(kOnce);

// Connected, the time includes one call on each connection. The first connection is not counted.
void Growth(benchmark::State& state, const std::string& kind, bool connected,
            bool detector = true) {
  const auto count = static_cast<double>(state.range(0));
  const Port port;
  const Port closed;
  const ServerProcess server(port.v4());
  if (connected) server.Listen();
  const Client client(kind);
  // Debian's abseil tracks every mutex in a table of fixed size, which makes gRPC itself quadratic.
  if (!detector) client.Ask("no_deadlock_detection");
  const auto open = [&](int64_t copies) {
    client.Ask("open", copies, port.v4());
    if (connected) client.Ask("touch");
  };
  open(1);
  while (state.KeepRunning()) {
    const Usage empty = client.usage();
    open(state.range(0));
    state.counters["us_each"] = 1e6 * (Clock() - empty.time) / count;
    Sleep(3);
    const Usage before = client.usage();
    Sleep(3);
    const Usage after = client.usage();
    state.counters["KiB_each"] = (after.memory_kib - empty.memory_kib) / count;
    state.counters["cpu_percent"] = CpuPercent(before, after);
    if (kind != "redial") continue;
    state.counters["loop_p99_ms"] = 1000 * Quantile(client.Ask("ping", closed.v4(), 200), 0.99);
  }
}

constexpr auto kSizes = [](auto* growth) { kOnce(growth->RangeMultiplier(10)->Range(100, 10000)); };
BENCHMARK_CAPTURE(Growth, connected, "redial", true)->Apply(kSizes);
BENCHMARK_CAPTURE(Growth, connected_grpc, "grpc", true)->Apply(kSizes);
BENCHMARK_CAPTURE(Growth, connected_no_detector, "redial", true, false)->Apply(kSizes);
BENCHMARK_CAPTURE(Growth, waiting, "redial", false)->Apply(kSizes);

void TenThousandConnectionsWith1024Descriptors(benchmark::State& state) {
  const Port port;
  const ServerProcess server(port.v4());
  server.Listen();
  while (state.KeepRunning()) {
    const Numbers counts = Client("redial").Ask("limit", 1024, 10000, port.v4());
    state.counters["ready"] = counts.at(0);
    state.counters["out_of_resources"] = counts.at(1);
    state.counters["other"] = counts.at(2);
  }
}
BENCHMARK(TenThousandConnectionsWith1024Descriptors)->Apply(kOnce);

}  // namespace
}  // namespace redial::bench
