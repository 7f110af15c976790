#include <atomic>
#include <map>
#include <random>
#include <sstream>

#include "support/calls.h"
#include "support/process.h"

namespace redial::test {
namespace {

using grpc::StatusCode;

// A hang fails through ctest's time limit: the calls have no deadline.
TEST(Kills, NoCallHangsOrRunsTwice) {
  constexpr int kKills = 200;
  const Port port;
  const TempDirectory directory;
  const std::string journal = directory.Path("journal");
  Options options = Quiet();
  options.timeout = options.outage_timeout = absl::InfiniteDuration();
  const Connection connection = Open(port.v4(), options);
  const auto stub = Echo::NewStub(connection.channel());

  std::atomic<uint64_t> last_id = 0;
  std::atomic<int> answered = 0;
  std::vector<std::future<std::map<uint64_t, Said>>> callers(8);
  for (size_t thread = 0; thread < callers.size(); ++thread) {
    callers[thread] = std::async(std::launch::async, [&, thread] {
      std::map<uint64_t, Said> results;
      for (Said said; said.code != StatusCode::CANCELLED;) {
        Request request;
        request.set_id(++last_id);
        said = thread % 2 == 0 ? Say(*stub, request)
                               : PendingCall(connection.channel(), request).Get();
        answered += said.code == StatusCode::OK ? 1 : 0;
        results[request.id()] = said;
      }
      return results;
    });
  }
  std::mt19937 random(5);
  std::string address = port.v4();
  for (int kill = 0; kill < kKills; ++kill) {
    const std::string previous = std::exchange(address, random() % 2 == 0 ? port.v4() : port.v6());
    // A server that listens on ::1 before redial has seen the loss of 127.0.0.1 is taken for
    // another job. The first of these two attempts may have begun before the kill, but the second
    // has not.
    if (previous == port.v4() && address == port.v6()) AwaitAttempts(connection, 2);
    ServerProcess server(address, journal);
    // Some die before, or while, the client connects.
    const int goal = random() % 5 == 0 ? 0 : answered + static_cast<int>(random() % 60);
    server.Listen();
    if (!Eventually([&] { return answered >= goal; })) {
      ADD_FAILURE() << "no recovery after kill " << kill;
      break;
    }
  }
  connection.Close();

  std::map<uint64_t, int> runs;
  std::istringstream lines(ReadFile(journal));
  for (uint64_t id = 0; lines >> id;) EXPECT_EQ(++runs[id], 1) << "request " << id;
  for (auto& caller : callers) {
    for (const auto& [id, said] : caller.get()) {
      EXPECT_THAT(said.code,
                  testing::AnyOf(StatusCode::OK, StatusCode::UNAVAILABLE, StatusCode::CANCELLED))
          << said.message;
      EXPECT_TRUE(said.code != StatusCode::OK || (said.response.id() == id && runs[id] == 1));
      EXPECT_TRUE(said.code == StatusCode::OK ||
                  said.message.find(port.v4() + ": ") != std::string::npos)
          << said.message;
    }
  }
  EXPECT_GT(connection.counters().connections, kKills / 2);
}

}  // namespace
}  // namespace redial::test
