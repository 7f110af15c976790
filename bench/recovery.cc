// Recovery lag: from the server listening again to the first call that succeeds. All the kinds of
// client sit through the same outages.
#include <array>
#include <deque>
#include <fstream>
#include <functional>
#include <map>
#include <memory>
#include <random>

#include "harness.h"
#include "support/name_server.h"

namespace redial::bench {
namespace {

class Contender : public Client {
 public:
  using Client::Client;

  void BeginCalls() {
    before_ = usage();
    Ask("begin");
  }
  // `back` says when the server of each connection listened again.
  void EndCalls(const Numbers& back) {
    const Numbers times = Ask("end");
    for (size_t i = 0; i < back.size(); ++i) {
      lags.push_back(times.at(i) - back[i]);
      connection_seconds_ += times[i] - before_.time;
    }
    attempts_ += usage().attempts - before_.attempts;
  }
  void CountCpu(const Usage& before) {
    const Usage after = usage();
    waited_ += after.time - before.time;
    cpu_ += after.cpu - before.cpu;
  }
  void AddResultsOf(const Contender& other) {
    lags.insert(lags.end(), other.lags.begin(), other.lags.end());
    attempts_ += other.attempts_;
    connection_seconds_ += other.connection_seconds_;
    cpu_ += other.cpu_;
    waited_ += other.waited_;
  }
  double cpu_percent() const { return 100 * cpu_ / waited_; }

  void Report(benchmark::State& state) const {
    state.counters[kind + ".lag_ms"] = 1000 * Median(lags);
    state.counters[kind + ".lag_p90_ms"] = 1000 * Quantile(lags, 0.9);
    state.counters[kind + ".attempts_per_s"] = attempts_ / connection_seconds_;
    state.counters[kind + ".cpu_percent"] = cpu_percent();
  }

  Numbers lags;

 private:
  Usage before_{};
  double attempts_ = 0;
  double connection_seconds_ = 0;
  double cpu_ = 0;
  double waited_ = 0;
};

std::deque<Contender> Enter(const std::vector<std::string>& kinds, int copies,
                            const std::string& targets) {
  std::deque<Contender> contenders;
  for (const std::string& kind : kinds) {
    contenders.emplace_back(kind).Ask("open", copies, targets);
    contenders.back().Ask("touch");
  }
  return contenders;
}

std::vector<Contender*> Pointers(std::deque<Contender>& all) {
  std::vector<Contender*> pointers(all.size());
  std::transform(all.begin(), all.end(), pointers.begin(), [](Contender& one) { return &one; });
  return pointers;
}

// Starts their calls, and measures the CPU time of their waiting for `seconds`.
void SitOut(const std::vector<Contender*>& waiting, double seconds) {
  for (Contender* one : waiting) one->BeginCalls();
  Sleep(0.1);
  std::vector<Usage> before(waiting.size());
  for (size_t i = 0; i < waiting.size(); ++i) before[i] = waiting[i]->usage();
  Sleep(seconds);
  for (size_t i = 0; i < waiting.size(); ++i) waiting[i]->CountCpu(before[i]);
}

// Calls `bring_back` with each of `count` indices in turn, at random times on the clock from
// `earliest` to `latest`. It says when its server listened, and those times are the result.
Numbers BringBack(int count, double earliest, double latest,
                  const std::function<absl::Duration(int)>& bring_back) {
  std::mt19937 random(std::random_device{}());
  Numbers back(count);
  for (double& time : back) time = std::uniform_real_distribution(earliest, latest)(random);
  std::sort(back.begin(), back.end());
  for (int i = 0; i < count; ++i) {
    Sleep(back[i] - Clock());
    back[i] = absl::ToDoubleSeconds(bring_back(i));
  }
  return back;
}

void RecoveryOnLoopback(benchmark::State& state) {
  std::mt19937 random(std::random_device{}());
  const Port port;
  auto server = std::make_unique<ServerProcess>(port.v4());
  server->Listen();
  std::deque<Contender> slow = Enter({"grpc", "fixed_5s"}, 1, port.v4());
  // Lag is a matter of where in its cycle a client is, so one of each would leave a noisy ratio.
  std::deque<Contender> fast =
      Enter({"redial", "grpc_floor", "redial", "grpc_floor", "redial", "grpc_floor"}, 1, port.v4());
  while (state.KeepRunning()) {
    for (int outage = 0; outage < 200; ++outage) {
      std::vector<Contender*> waiting = Pointers(fast);
      if (outage % 20 == 0) waiting.insert(waiting.end(), {&slow[0], &slow[1]});
      server = std::make_unique<ServerProcess>(port.v4());
      SitOut(waiting, std::uniform_real_distribution(0.3, 1.1)(random));
      const double back = absl::ToDoubleSeconds(server->Listen());
      for (Contender* one : waiting) one->EndCalls({back});
    }
  }
  for (size_t i = 2; i < fast.size(); ++i) fast[i % 2].AddResultsOf(fast[i]);
  for (const Contender* one : {&fast[0], &fast[1], &slow[0], &slow[1]}) one->Report(state);
  state.counters["lag_ratio"] = Median(fast[0].lags) / Median(fast[1].lags);
  state.counters["cpu_ratio"] = fast[0].cpu_percent() / fast[1].cpu_percent();
}
BENCHMARK(RecoveryOnLoopback)->Apply(kOnce);

void RecoveryAfterAMinute(benchmark::State& state) {
  constexpr int kServers = 100;
  const std::vector<Port> ports(kServers);
  std::vector<std::string> targets;
  std::deque<ServerProcess> servers;
  for (const Port& port : ports) {
    targets.push_back(port.On("127.0.0.2"));  // one address, as a remote host has
    servers.emplace_back(targets.back()).Listen();
  }
  std::deque<Contender> all =
      Enter({"redial_remote", "grpc", "grpc_floor", "fixed_5s", "redial_local", "redial_grpc_spec"},
            1, absl::StrJoin(targets, " "));
  while (state.KeepRunning()) {
    std::deque<ServerProcess> next(targets.begin(), targets.end());
    Sleep(3);  // so that the connections count as stable
    servers.clear();
    const double lost = Clock();
    SitOut(Pointers(all), 54.8);
    const Numbers back =
        BringBack(kServers, lost + 55, lost + 65, [&](int i) { return next[i].Listen(); });
    for (Contender& one : all) one.EndCalls(back);
  }
  for (const Contender& one : all) one.Report(state);
  state.counters["lag_ratio"] = Median(all[0].lags) / Median(all[1].lags);
}
BENCHMARK(RecoveryAfterAMinute)->Apply(kOnce);

// Each pod's name is gone for 10 to 30 s, and returns with a new address. Beside it, a server with
// a numeric address is away for the same time.
void RescheduledPod(benchmark::State& state) {
  constexpr int kPods = 50;
  constexpr int kClientsOfEach = 8;
  const std::vector<Port> named(kPods);
  const std::vector<Port> numeric(kPods);
  const auto name = [](int pod) { return absl::StrCat("pod-", pod, ".test"); };
  test::NameServer dns;
  std::deque<ServerProcess> first;
  std::deque<ServerProcess> next;
  std::array<std::string, 2> targets;
  for (int pod = 0; pod < kPods; ++pod) {
    dns.Set(name(pod), {test::kHostA});
    first.emplace_back(named[pod].On(test::kHostA)).Listen();
    first.emplace_back(numeric[pod].On(test::kHostA)).Listen();
    next.emplace_back(named[pod].On(test::kHostB));
    next.emplace_back(numeric[pod].On(test::kHostA));
    absl::StrAppend(&targets[0], pod == 0 ? "" : " ", named[pod].On(name(pod)));
    absl::StrAppend(&targets[1], pod == 0 ? "" : " ", numeric[pod].On(test::kHostA));
  }
  std::deque<Contender> by_name = Enter({"redial", "grpc"}, kClientsOfEach, targets[0]);
  std::deque<Contender> by_number = Enter({"redial_numeric"}, kClientsOfEach, targets[1]);
  const std::vector<Contender*> all = {&by_name[0], &by_name[1], &by_number[0]};
  while (state.KeepRunning()) {
    Sleep(3);
    for (int pod = 0; pod < kPods; ++pod) dns.Set(name(pod), {});
    first.clear();
    const double lost = Clock();
    SitOut(all, 9.5);
    Numbers back = BringBack(kPods, lost + 10, lost + 30, [&](int pod) {
      next[2 * pod].Listen();
      const absl::Duration listening = next[2 * pod + 1].Listen();
      dns.Set(name(pod), {test::kHostB});
      return listening;
    });
    for (int i = kPods; i < kPods * kClientsOfEach; ++i) back.push_back(back[i % kPods]);
    for (Contender* one : all) one->EndCalls(back);
  }
  for (const Contender* one : all) one->Report(state);
  state.counters["lag_ratio"] = Median(by_name[0].lags) / Median(by_name[1].lags);
  state.counters["to_numeric_ratio"] = Median(by_name[0].lags) / Median(by_number[0].lags);
}
BENCHMARK(RescheduledPod)->Apply(kOnce);

void DeadAddressesAhead(benchmark::State& state) {
  constexpr int kDead = 4;
  const Port port;
  const ServerProcess server(port.On(test::kHostA));
  server.Listen();
  const std::string drop =
      "nft 'add table inet dead; add chain inet dead in { type filter hook input priority 0; }; "
      "add rule inet dead in ip daddr 127.0.9.0/24 drop'";
  if (!test::InOwnNetwork() || test::Process({"sh", "-c", drop}).Finish() != 0)
    return state.SkipWithError("no firewall");
  std::string target = "ipv4:";
  for (int n = 1; n <= kDead; ++n) target += port.On(absl::StrCat("127.0.9.", n)) + ",";
  while (state.KeepRunning()) {
    state.counters["s_each"] =
        Median(Client("redial").Ask("connect", target + port.On(test::kHostA), 5)) / kDead;
  }
  test::Process({"nft", "delete table inet dead"}).Finish();
}
BENCHMARK(DeadAddressesAhead)->Apply(kOnce);

// The most of `times`, which are sorted, in any 100 ms.
double Peak(const Numbers& times) {
  ptrdiff_t peak = 0;
  for (auto first = times.begin(); first != times.end(); ++first) {
    peak = std::max(peak, std::lower_bound(first, times.end(), *first + 0.1) - first);
  }
  return static_cast<double>(peak);
}

// One kind at a time, or they would compete for the machine. Writes arrivals.csv for the plot.
void ArrivalsAfterARestart(benchmark::State& state) {
  constexpr int kClients = 1000;
  std::mt19937 random(std::random_device{}());
  const double outage = std::uniform_real_distribution(11.0, 14.0)(random);
  std::ofstream file("arrivals.csv");
  while (state.KeepRunning()) {
    for (const std::string kind : {"redial_remote", "fixed_5s"}) {
      const Port port;
      const std::string target = port.On("127.0.0.2");
      ServerProcess first(target);
      const ServerProcess second(target);
      first.Listen();
      std::deque<Contender> herd = Enter({kind}, kClients, target);
      Sleep(3);
      first.Kill();
      SitOut({&herd[0]}, outage);
      const double back = absl::ToDoubleSeconds(second.Listen());
      herd[0].EndCalls(Numbers(kClients, back));
      Numbers arrivals;
      for (const double time : herd[0].Ask("attempts")) {
        if (time >= back) arrivals.push_back(time - back);
      }
      file << kind << "," << absl::StrJoin(arrivals, ",") << "\n";
      herd[0].Report(state);
      state.counters[kind + ".returned"] = static_cast<double>(herd[0].lags.size());
      state.counters[kind + ".peak"] = Peak(arrivals);
    }
  }
  state.counters["peak_ratio"] =
      state.counters["redial_remote.peak"] / state.counters["fixed_5s.peak"];
}
BENCHMARK(ArrivalsAfterARestart)->Apply(kOnce);

}  // namespace
}  // namespace redial::bench
