// What redial costs while the server is up.
#include <deque>
#include <functional>

#include "harness.h"
#include "support/name_server.h"

namespace redial::bench {
namespace {

// A fresh process faults in its heap over its first few large messages.
constexpr int kWarmUps = 6;
constexpr const char* kByNumber = "127.0.0.1";
constexpr const char* kByName = "hub.test";

// Takes turns between redial and two raw clients, in fresh processes for each batch. The ratio of
// the two raw ones shows the noise. `measure` gives a time in seconds.
void Compare(benchmark::State& state, const std::string& host, int batches, int rounds, bool open,
             const std::function<double(const Client&, const std::string& target)>& measure) {
  const Port port;
  const std::string target = port.On(host);
  test::NameServer dns;
  dns.Set(kByName, {kByNumber});
  const ServerProcess server(port.v4());
  server.Listen();
  std::vector<Numbers> times(3);
  while (state.KeepRunning()) {
    for (int batch = 0; batch < batches; ++batch) {
      std::deque<Client> clients;
      for (const char* kind : {"redial", "grpc", "grpc"}) {
        clients.emplace_back(kind).Ask("open", open ? 1 : 0, target);
        clients.back().Ask("touch");
        for (int i = 0; i < kWarmUps; ++i) measure(clients.back(), target);
      }
      for (int turn = 0; turn < 3 * rounds; ++turn) {
        const int who = (turn + turn / 3 + batch) % 3;
        times[who].push_back(measure(clients[who], target));
      }
    }
  }
  const auto ratio = [&](int who) {
    Numbers ratios;
    for (size_t i = 0; i < times[1].size(); ++i) ratios.push_back(times[who][i] / times[1][i]);
    return Median(ratios);
  };
  state.counters["redial.us"] = 1e6 * Median(times[0]);
  state.counters["grpc.us"] = 1e6 * Median(times[1]);
  state.counters["time_ratio"] = ratio(0);
  state.counters["noise_ratio"] = ratio(2);
}

void ConnectAndFirstCall(benchmark::State& state, const char* host) {
  Compare(state, host, 8, 6, false, [](const Client& client, const std::string& target) {
    return Median(client.Ask("connect", target, 15));
  });
}
BENCHMARK_CAPTURE(ConnectAndFirstCall, by_number, kByNumber)->Apply(kOnce);
BENCHMARK_CAPTURE(ConnectAndFirstCall, by_name, kByName)->Apply(kOnce);

// The CPU time of a channel that is made for one call, beside one that stays open.
void ChannelBesideOne(benchmark::State& state) {
  Compare(state, kByNumber, 8, 6, false, [](const Client& client, const std::string& target) {
    return client.Ask("beside", target, 50).at(0);
  });
}
BENCHMARK(ChannelBesideOne)->Apply(kOnce);

void Calls(benchmark::State& state, const char* host, int rounds, int threads, int each,
           int bytes) {
  Compare(state, host, 32, rounds, true, [=](const Client& client, const std::string& /*target*/) {
    return client.Ask("calls", threads, each, bytes).at(0) / (threads * each);
  });
}
BENCHMARK_CAPTURE(Calls, one_thread, kByNumber, 30, 1, 100, 0)->Apply(kOnce);
BENCHMARK_CAPTURE(Calls, eight_threads, kByNumber, 15, 8, 60, 0)->Apply(kOnce);
BENCHMARK_CAPTURE(Calls, 64_MiB, kByNumber, 3, 1, 1, 64 << 20)->Apply(kOnce);
BENCHMARK_CAPTURE(Calls, by_name_one_thread, kByName, 30, 1, 100, 0)->Apply(kOnce);
BENCHMARK_CAPTURE(Calls, by_name_eight_threads, kByName, 15, 8, 60, 0)->Apply(kOnce);

}  // namespace
}  // namespace redial::bench
