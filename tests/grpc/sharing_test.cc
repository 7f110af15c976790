// Channels from gRPC's own signatures share a socket where plain ones do, and nothing else.
#include <list>
#include <set>

#include <grpcpp/grpcpp.h>

#include "support/calls.h"
#include "support/certificates.h"
#include "support/server.h"

namespace redial::test {
namespace {

class Sharing : public testing::Test {
 protected:
  using Channel = std::shared_ptr<grpc::Channel>;

  Channel Make(const grpc::ChannelArguments& arguments = {}) const {
    return redial::CreateCustomChannel(port_.v4(), grpc::InsecureChannelCredentials(), arguments);
  }

  // A server that notes each caller's address.
  ServerOptions NotingPeers() {
    ServerOptions options;
    options.relay = [this](grpc::ServerContext& context) {
      const std::lock_guard lock(mutex_);
      peers_.insert(context.peer());
      return grpc::Status::OK;
    };
    return options;
  }

  // How many sockets one call on each of them takes.
  size_t CountSockets(const std::vector<Channel>& channels) {
    TakePeerCount();
    for (const Channel& channel : channels) EXPECT_TRUE(Call(kStyles[0], channel).ok());
    return TakePeerCount();
  }

  size_t TakePeerCount() {
    const std::lock_guard lock(mutex_);
    return std::exchange(peers_, {}).size();
  }

  const Port port_;
  const Variable quiet_{"REDIAL_LOG", "off"};

 private:
  std::mutex mutex_;
  std::set<std::string> peers_;
};

TEST_F(Sharing, EqualChannelsUseOneSocketAsPlainOnesDo) {
  const Server server(port_.v4(), NotingPeers());
  grpc::ChannelArguments own_pool;
  own_pool.SetInt(GRPC_ARG_USE_LOCAL_SUBCHANNEL_POOL, 1);
  grpc::ChannelArguments other;
  other.SetInt("x", 1);
  std::vector<Channel> ours;
  std::vector<Channel> plain;
  const grpc::ChannelArguments none;
  for (const grpc::ChannelArguments& arguments : {none, none, own_pool, own_pool, other, other}) {
    ours.push_back(Make(arguments));
    plain.push_back(
        grpc::CreateCustomChannel(port_.v4(), grpc::InsecureChannelCredentials(), arguments));
    EXPECT_EQ(CountSockets(ours), CountSockets(plain));
  }
  EXPECT_EQ(CountSockets(ours), 4);
}

TEST_F(Sharing, TlsChannelsShareOnlyWithTheSameCredentialsObject) {
  Authority authority;
  ServerOptions options = NotingPeers();
  options.certificate = authority.Issue("IP:127.0.0.1");
  const Server server(port_.v4(), options);
  const auto trust = [&] { return grpc::SslCredentials({ReadFile(authority.file()), "", ""}); };
  const auto one = trust();
  EXPECT_EQ(
      CountSockets({redial::CreateChannel(port_.v4(), one), redial::CreateChannel(port_.v4(), one),
                    redial::CreateChannel(port_.v4(), trust())}),
      2);
}

TEST_F(Sharing, OtherSettingsKeepChannelsApart) {
  const Server server(port_.v4(), NotingPeers());
  const Channel before = Make();
  for (const auto& [name, value, sockets] :
       {std::tuple("REDIAL_CALLS_WAIT", "off", 2), std::tuple("REDIAL_RECONNECT", "off", 3),
        std::tuple("REDIAL_MAX_ATTEMPTS", "3", 3)}) {
    const Variable variable(name, value);
    EXPECT_EQ(CountSockets({before, Make(), Make()}), sockets) << name;
  }
}

TEST_F(Sharing, ChannelsWaitAndRecoverOnOneSocket) {
  std::vector<std::future<Channel>> making(8);
  for (auto& one : making) one = std::async(std::launch::async, [this] { return Make(); });
  std::vector<Channel> channels;
  channels.reserve(making.size());
  for (auto& one : making) channels.push_back(one.get());
  channels.erase(channels.begin(), channels.begin() + 4);
  const Connection connection = *Connection::Of(channels[0]);
  for (int life = 0; life < 3; ++life) {
    ASSERT_TRUE(Eventually([&] { return connection.state() != Connection::State::kReady; }));
    std::list<PendingCall> calls;
    for (const Channel& channel : channels) calls.emplace_back(channel);
    const Server server(life == 1 ? port_.v6() : port_.v4(), NotingPeers());
    for (PendingCall& call : calls) EXPECT_EQ(call.Get().code, grpc::StatusCode::OK);
    EXPECT_EQ(TakePeerCount(), 1);
    // Once the state has been kReady, the next wait for another state proves that redial has seen
    // the loss. A server that listened on ::1 before then would be taken for another job.
    ASSERT_TRUE(connection.Wait().ok());
  }
}

TEST_F(Sharing, ClosingOneEndsItsOwnWaitsAlone) {
  for (const int closed : {0, 1}) {
    const std::array<Channel, 2> channels = {Make(), Make()};
    std::array<PendingCall, 2> calls = {PendingCall(channels[0]), PendingCall(channels[1])};
    const Connection leaves = *Connection::Of(channels[closed]);
    auto wait = std::async(std::launch::async, [&] { return leaves.Wait(); });
    leaves.Close();
    EXPECT_TRUE(absl::IsCancelled(wait.get()));
    EXPECT_EQ(calls[closed].Get().code, grpc::StatusCode::CANCELLED);
    const Server server(port_.v4());
    EXPECT_EQ(calls[1 - closed].Get().code, grpc::StatusCode::OK);
    EXPECT_EQ(Say(leaves).code, grpc::StatusCode::CANCELLED);
    EXPECT_EQ(leaves.state(), Connection::State::kClosed);
    EXPECT_TRUE(Connection::Of(channels[1 - closed])->Wait().ok());
  }
}

TEST_F(Sharing, TheSocketLastsUntilTheLastChannelHasGone) {
  const Server server(port_.v4(), NotingPeers());
  Channel first = Make();
  Channel second = Make();
  ASSERT_TRUE(Call(kStyles[0], std::exchange(first, nullptr)).ok());
  ASSERT_TRUE(Call(kStyles[0], std::exchange(second, nullptr)).ok());
  EXPECT_EQ(TakePeerCount(), 1);
  EXPECT_THAT(PrometheusText(), HasSubstr("redial_up{target=\"" + port_.v4() + "\"} 0"));
}

TEST_F(Sharing, EachHasItsOwnBudget) {
  const Variable timeout("REDIAL_TIMEOUT", "1");
  const Channel first = Make();
  EXPECT_EQ(GetDiagnosis(Call(kStyles[0], first))->stopped, StopReason::kTimeout);
  const Channel second = Make();
  EXPECT_EQ(Connection::Of(second)->state(), Connection::State::kConnecting);
  auto wait = std::async(std::launch::async, [&] { return Connection::Of(second)->Wait(); });
  const grpc::Status status = Call(kStyles[0], second);
  EXPECT_TRUE(NeverSent(status));
  for (const Diagnosis& why : {*GetDiagnosis(status), *GetDiagnosis(wait.get())}) {
    EXPECT_EQ(why.stopped, StopReason::kTimeout);
    EXPECT_EQ(why.elapsed, Seconds(1));
  }
  PendingCall waiting(Make());
  EXPECT_EQ(Call(kStyles[0], second).error_code(), grpc::StatusCode::UNAVAILABLE);
  const Server server(port_.v4());
  EXPECT_EQ(waiting.Get().code, grpc::StatusCode::OK);
}

TEST_F(Sharing, EachKeepsItsOwnInterceptors) {
  std::array<std::atomic<int>, 2> calls{};
  std::vector<Channel> channels;
  channels.reserve(calls.size());
  for (std::atomic<int>& count : calls) {
    const Options counting = Intercepting([&count](Batch* batch) {
      using Hook = grpc::experimental::InterceptionHookPoints;
      if (batch->QueryInterceptionHookPoint(Hook::PRE_SEND_INITIAL_METADATA)) ++count;
    });
    channels.push_back(redial::CreateCustomChannelWithInterceptors(
        port_.v4(), grpc::InsecureChannelCredentials(), {}, counting.interceptors()));
  }
  PendingCall held(channels[0]);
  const Server server(port_.v4(), NotingPeers());
  EXPECT_EQ(held.Get().code, grpc::StatusCode::OK);
  EXPECT_EQ(CountSockets({channels[0], channels[1], Make()}), 1);
  EXPECT_EQ(calls[0], 2);
  EXPECT_EQ(calls[1], 1);
}

}  // namespace
}  // namespace redial::test
