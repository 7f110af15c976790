// bench_client KIND: a client in a process of its own, so that its threads, memory and CPU time are
// its own. It reads one command to a line, and answers each with a line of numbers.
#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <future>
#include <iostream>
#include <map>
#include <sstream>

#include <absl/strings/match.h>
#include <absl/strings/str_split.h>
#include <absl/synchronization/mutex.h>
#include <grpcpp/grpcpp.h>
#include <redial/redial.h>

#include "echo.grpc.pb.h"
#include "meter.h"
#include "support/sockets.h"

namespace redial::bench {
namespace {

using Channel = std::shared_ptr<grpc::Channel>;
using Numbers = std::vector<double>;
using test::Echo;

double Clock() { return absl::ToDoubleSeconds(test::Monotonic()); }

bool Call(Echo::Stub& stub, bool wait_for_ready = false, const test::Request& request = {}) {
  grpc::ClientContext context;
  if (wait_for_ready) context.set_wait_for_ready(true);
  test::Response response;
  return stub.Say(&context, request, &response).ok();
}

void Require(bool holds) {
  if (!holds) throw std::runtime_error("a call failed");
}

// The kinds are redial, redial_local, redial_remote, redial_grpc_spec, any other redial_NAME, grpc,
// grpc_floor and fixed_5s.
class Client {
 public:
  explicit Client(std::string kind) : kind_(std::move(kind)) {
    const std::map<std::string, Backoff> presets = {{"redial_local", Backoff::Local()},
                                                    {"redial_remote", Backoff::Remote()},
                                                    {"redial_grpc_spec", Backoff::GrpcSpec()}};
    if (presets.count(kind_) != 0) options_.backoff = presets.at(kind_);
    options_.timeout = options_.outage_timeout = absl::InfiniteDuration();
  }

  Numbers Run(const std::string& line) {
    const std::vector<std::string> words = absl::StrSplit(line, ' ');
    const std::string& verb = words[0];
    const auto number = [&](size_t index) { return std::stoi(words.at(index)); };
    if (verb == "open") return Open(number(1), {words.begin() + 2, words.end()});
    if (verb == "touch") return Touch();
    if (verb == "begin") return Begin();
    if (verb == "end") return End();
    if (verb == "connect") return ConnectAndCall(words.at(1), number(2));
    if (verb == "beside") return CallOnNewChannels(words.at(1), number(2));
    if (verb == "calls") return Calls(number(1), number(2), number(3));
    if (verb == "ping") return PingLoop(words.at(1), number(2));
    if (verb == "limit") return Limit(number(1), number(2), words.at(3));
    if (verb == "no_deadlock_detection") {
      absl::SetMutexDeadlockDetectionMode(absl::OnDeadlockCycle::kIgnore);
      return {};
    }
    if (verb == "attempts") return AttemptTimes();
    if (verb != "usage") throw std::runtime_error("no such command: " + verb);
    return {Clock(), CpuSeconds(), TcpAttempts(), StatusField("VmRSS"), StatusField("Threads")};
  }

 private:
  bool redial() const { return absl::StartsWith(kind_, "redial"); }

  Channel RawChannel(const std::string& target) const {
    grpc::ChannelArguments arguments;
    arguments.SetInt(GRPC_ARG_USE_LOCAL_SUBCHANNEL_POOL, 1);  // each stands for its own client
    arguments.SetMaxReceiveMessageSize(-1);
    if (kind_ == "grpc_floor") {
      arguments.SetInt(GRPC_ARG_INITIAL_RECONNECT_BACKOFF_MS, 100);
      arguments.SetInt(GRPC_ARG_MAX_RECONNECT_BACKOFF_MS, 100);
    }
    return grpc::CreateCustomChannel(target, grpc::InsecureChannelCredentials(), arguments);
  }

  Numbers Open(int copies, const std::vector<std::string>& targets) {
    for (int copy = 0; copy < copies; ++copy) {
      for (const std::string& target : targets) {
        const Channel channel =
            redial() ? Connection::Open(target, options_)->channel() : RawChannel(target);
        if (!redial()) channel->GetState(/*try_to_connect=*/true);  // as Open does
        targets_.push_back(target);
        stubs_.push_back(Echo::NewStub(channel));
      }
    }
    return {};
  }

  // One call on each channel, in turn.
  Numbers Touch() {
    for (const auto& stub : stubs_) Require(Call(*stub, !redial()));
    return {};
  }

  // Each channel calls until it succeeds, as well as its kind can.
  Numbers Begin() {
    const auto lost = std::chrono::steady_clock::now();  // shared, so that loops stay in step
    for (size_t i = 0; i < stubs_.size(); ++i) {
      recoveries_.push_back(std::async(std::launch::async, [this, i, lost] {
        if (kind_ == "fixed_5s") {
          for (auto next = lost; !Call(*Echo::NewStub(RawChannel(targets_[i])));) {
            std::this_thread::sleep_until(next += std::chrono::seconds(5));
          }
        } else {
          while (!Call(*stubs_[i], !redial())) {
          }
        }
        return Clock();
      }));
    }
    return {};
  }

  // The times at which they did.
  Numbers End() {
    Numbers times;
    for (auto& recovery : std::exchange(recoveries_, {})) times.push_back(recovery.get());
    return times;
  }

  Numbers ConnectAndCall(const std::string& target, int count) const {
    Numbers times;
    for (int n = 0; n < count; ++n) {
      absl::SleepFor(absl::Milliseconds(3));  // for the previous connection to close
      const double began = Clock();
      const auto stub =
          Echo::NewStub(redial() ? Connect(target).value()
                                 : grpc::CreateChannel(target, grpc::InsecureChannelCredentials()));
      Require(Call(*stub));
      times.push_back(Clock() - began);
    }
    return times;
  }

  // The CPU time of each, while another channel to the same server stays open.
  Numbers CallOnNewChannels(const std::string& target, int count) const {
    const auto call = [&] {
      const auto credentials = grpc::InsecureChannelCredentials();
      auto stub = Echo::NewStub(redial() ? redial::CreateChannel(target, credentials)
                                         : grpc::CreateChannel(target, credentials));
      Require(Call(*stub));
      return stub;
    };
    const auto stays_open = call();
    const double began = CpuSeconds();
    for (int n = 0; n < count; ++n) call();
    return {(CpuSeconds() - began) / count};
  }

  // The time that all of them take.
  Numbers Calls(int threads, int each, int bytes) {
    test::Request request;
    request.mutable_payload()->resize(bytes);
    std::vector<std::future<void>> callers(threads);
    const double began = Clock();
    for (auto& caller : callers) {
      caller = std::async(std::launch::async, [&] {
        for (int n = 0; n < each; ++n) Require(Call(*stubs_.at(0), false, request));
      });
    }
    for (auto& caller : callers) caller.get();
    return {Clock() - began};
  }

  // Checking a closed port is a round trip through the shared loop.
  static Numbers PingLoop(const std::string& closed, int count) {
    Numbers times;
    for (int n = 0; n < count; ++n) {
      absl::SleepFor(absl::Milliseconds(10));
      const double began = Clock();
      Require(Check(closed).ok());
      times.push_back(Clock() - began);
    }
    return times;
  }

  // How many of `count` connections end ready, out_of_resources, and otherwise.
  Numbers Limit(int descriptors, int count, const std::string& target) {
    const rlimit limit = {static_cast<rlim_t>(descriptors), static_cast<rlim_t>(descriptors)};
    setrlimit(RLIMIT_NOFILE, &limit);
    options_.timeout = absl::Seconds(5);
    std::vector<Connection> connections;
    connections.reserve(count);
    for (int n = 0; n < count; ++n) connections.push_back(*Connection::Open(target, options_));
    Numbers counts(3);
    for (const Connection& connection : connections) {
      const std::optional<Diagnosis> failure = GetDiagnosis(connection.Wait());
      ++counts[failure ? (failure->cause == Cause::kOutOfResources ? 1 : 2) : 0];
    }
    return counts;
  }

  const std::string kind_;
  Options options_;
  std::vector<std::string> targets_;
  std::vector<std::unique_ptr<Echo::Stub>> stubs_;
  std::vector<std::future<double>> recoveries_;
};

}  // namespace
}  // namespace redial::bench

int main(int argc, char** argv) try {
  // The default log stays on, so that its cost is counted.
  if (argc != 2 || std::freopen("/dev/null", "w", stderr) == nullptr) return 2;
  grpc_init();
  redial::bench::Client client(argv[1]);
  std::cout.precision(15);
  for (std::string line; std::getline(std::cin, line);) {
    for (const double number : client.Run(line)) std::cout << number << " ";
    std::cout << "ok" << std::endl;
  }
  _exit(0);
} catch (const std::exception& error) {
  std::cout << error.what() << std::endl;
  return 1;
}
