// A fallback address that holds another job is left alone.
#include "support/calls.h"
#include "support/process.h"
#include "support/server.h"

namespace redial::test {
namespace {

using grpc::StatusCode;

class OtherJob : public testing::Test {
 protected:
  // Gives the connection once it has lost its server, which was on 127.0.0.1.
  Connection ConnectAndLose(const std::function<void()>& meanwhile) {
    ServerProcess ours(port_.v4());
    ours.Listen();
    Connection connection = OpenReady(port_.v4(), recorder_.options());
    meanwhile();
    ours.Kill();
    lost_ = recorder_.Await(Event::Type::kLost);
    return connection;
  }

  const Port port_;
  Recorder recorder_;
  Event lost_;
  std::optional<Server> other_;
};

TEST_F(OtherJob, GetsNoCallWhileOurServerRestarts) {
  const Connection connection = ConnectAndLose([&] { other_.emplace(port_.v6()); });
  EXPECT_THAT(lost_.hint, HasSubstr(port_.v6() + " was there when the connection was lost"));
  PendingCall call(connection.channel());
  AwaitAttempts(connection, 5);
  const Server ours(port_.v4());
  EXPECT_EQ(call.Get().code, StatusCode::OK);
  EXPECT_EQ(ours.requests(), 1);
  EXPECT_EQ(other_->requests(), 0);
}

TEST_F(OtherJob, BarsItsAddressOnlyWhileItListens) {
  const Connection connection = ConnectAndLose([&] { other_.emplace(port_.v6()); });
  other_.reset();
  const Server ours(port_.v6());
  EXPECT_EQ(Say(connection).code, StatusCode::OK);
}

TEST_F(OtherJob, IsNotWhatOurOwnServerOnTheFallbackAddressIsTakenFor) {
  ServerOptions settings;
  settings.arguments[GRPC_ARG_MAX_CONNECTION_AGE_MS] = 50;
  const Server ours(port_.v6(), settings);
  const Connection connection = OpenReady(port_.v4(), recorder_.options());
  while (connection.counters().connections < 3) ASSERT_EQ(Say(connection).code, StatusCode::OK);
}

TEST_F(OtherJob, IsNotWhatAPortForwardOnBothAddressesIsTakenFor) {
  const Port back;
  const auto forward = [&](int fd) { Forward(fd, back.number()); };
  const TcpServer v4("127.0.0.1", port_.number(), forward);
  const TcpServer v6("::1", port_.number(), forward);
  std::optional<Server> ours(std::in_place, back.v4());
  const Connection connection = OpenReady(port_.v4(), recorder_.options());
  ours.reset();
  recorder_.Await(Event::Type::kLost);
  ours.emplace(back.v4());
  EXPECT_EQ(Say(connection).code, StatusCode::OK);
}

}  // namespace
}  // namespace redial::test
