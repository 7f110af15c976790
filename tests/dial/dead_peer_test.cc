#include "dial/dead_peer.h"

#include <csignal>

#include <absl/time/clock.h>

#include "support/calls.h"
#include "support/network.h"
#include "support/process.h"
#include "support/server.h"

namespace redial::test {
namespace {

using grpc::StatusCode;
using Type = Event::Type;

constexpr absl::Duration kLimit = Seconds(2);
constexpr size_t kMoreThanTheBuffersHold = size_t{24} << 20;

// A server in a process of its own, and a connection with a short dead_peer_timeout.
struct FarServer {
  explicit FarServer(const std::string& service_config = "", absl::Duration limit = kLimit) {
    process.Listen();
    Options options = recorder.options();
    options.dead_peer_timeout = limit;
    options.attempt_timeout = Seconds(1);
    options.service_config = service_config;
    connection = OpenReady(port.On(kHostA), options);
    // This opens HTTP/2's window, which would otherwise hold an upload back before TCP's did.
    EXPECT_EQ(Say(*connection, WithPayload(std::string(kMoreThanTheBuffersHold, 'w'))).code,
              StatusCode::OK);
  }

  void Vanish() const { Firewall("tcp dport " + std::to_string(port.number()) + " drop"); }

  void ExpectCut(PendingCall& call) {
    const Said said = call.Get();
    EXPECT_EQ(said.code, StatusCode::UNAVAILABLE);
    EXPECT_THAT(said.message, AllOf(HasSubstr("timed_out"), HasSubstr("has not answered for 2s")));
    recorder.Await(Type::kLost, Cause::kTimedOut);
  }

  const Port port;
  const TempDirectory directory;
  ServerProcess process{port.On(kHostA), directory.Path("journal")};
  Recorder recorder;
  std::optional<Connection> connection;
};

TEST(DeadPeer, NeedsBothSilenceAndUnansweredQuestions) {
  using internal::TimeUntilDead;
  EXPECT_EQ(TimeUntilDead({Seconds(45), 9}, Seconds(60)), Seconds(15));
  EXPECT_GT(TimeUntilDead({Seconds(119), 1}, Seconds(60)), absl::ZeroDuration());
  EXPECT_EQ(TimeUntilDead({Seconds(60), 2}, Seconds(60)), absl::ZeroDuration());
}

TEST(DeadPeer, IsNoticedOnAnIdleConnectionAndRecoveredFrom) {
  REQUIRE_OWN_NETWORK();
  FarServer far;
  far.Vanish();
  far.recorder.Await(Type::kLost, Cause::kTimedOut);
  PendingCall call(far.connection->channel());
  Firewall("");
  EXPECT_EQ(call.Get().code, StatusCode::OK);
}

TEST(DeadPeer, EndsACallThatAwaitsItsReplyWhoeverDialled) {
  REQUIRE_OWN_NETWORK();
  for (const char* config : {"", R"({"loadBalancingConfig": [{"round_robin": {}}]})"}) {
    FarServer far(config);
    PendingCall call(far.connection->channel(), Blocking());
    ASSERT_TRUE(Eventually([&] { return ReadFile(far.directory.Path("journal")) == "0\n0\n"; }));
    far.Vanish();
    far.ExpectCut(call);
  }
}

TEST(DeadPeer, EndsAnUploadWhichIsNotDeliveredLater) {
  REQUIRE_OWN_NETWORK();
  FarServer far;
  far.Vanish();
  PendingCall small(far.connection->channel());
  PendingCall large(far.connection->channel(),
                    WithPayload(std::string(kMoreThanTheBuffersHold, 'w')));
  far.ExpectCut(large);
  EXPECT_EQ(small.Get().code, StatusCode::UNAVAILABLE);
  Firewall("");
  EXPECT_EQ(Say(*far.connection).code, StatusCode::OK);
  EXPECT_EQ(ReadFile(far.directory.Path("journal")), "0\n0\n");
}

// It is only time that can show that nothing happens.
TEST(DeadPeer, IsNotAServerThatIsPausedAndHasStoppedReading) {
  REQUIRE_OWN_NETWORK();
  Shell("echo 4096 65536 65536 > /proc/sys/net/ipv4/tcp_rmem");
  FarServer far;
  far.process.Signal(SIGSTOP);
  PendingCall upload(far.connection->channel(),
                     WithPayload(std::string(kMoreThanTheBuffersHold, 'w')));
  absl::SleepFor(3 * kLimit);
  far.process.Signal(SIGCONT);
  EXPECT_EQ(upload.Get().code, StatusCode::OK);
  EXPECT_EQ(far.connection->counters().connections, 1);
}

TEST(DeadPeer, IsNoticedBehindAFullWindow) {
  REQUIRE_OWN_NETWORK();
  Shell("echo 4096 65536 65536 > /proc/sys/net/ipv4/tcp_rmem");
  FarServer far;
  far.process.Signal(SIGSTOP);
  PendingCall upload(far.connection->channel(),
                     WithPayload(std::string(kMoreThanTheBuffersHold, 'w')));
  ASSERT_TRUE(Eventually([] {
    return Process({"sh", "-c", "ss -Htno | grep -q persist"}).Finish() == 0;
  }));
  far.Vanish();
  far.ExpectCut(upload);
}

TEST(DeadPeer, TimeoutCanBeTurnedOff) {
  REQUIRE_OWN_NETWORK();
  const auto client_keeps_alive = [](const FarServer& far) {
    return Process({"sh", "-c", "ss -Htno dst " + far.port.On(kHostA) + " | grep -q keepalive"})
               .Finish() == 0;
  };
  const FarServer on;
  const FarServer off("", absl::InfiniteDuration());
  EXPECT_TRUE(Eventually([&] { return client_keeps_alive(on); }));
  EXPECT_FALSE(client_keeps_alive(off));
}

}  // namespace
}  // namespace redial::test
