// Channels that share a socket also share gRPC's backoff. None of them may be left waiting for it.
#include <list>
#include <random>

#include <grpcpp/grpcpp.h>

#include "support/calls.h"
#include "support/certificates.h"
#include "support/server.h"

namespace redial::test {
namespace {

struct WhoDials {
  const char* name;
  const char* hand_off;  // the value of REDIAL_HAND_OFF
  const char* fallback;  // the value of REDIAL_FALLBACK
};

void PrintTo(const WhoDials& who, std::ostream* out) { *out << who.name; }

class SharedBackoff : public testing::TestWithParam<WhoDials> {
 protected:
  using Channel = std::shared_ptr<grpc::Channel>;

  static grpc::ChannelArguments WithRetryPolicy() {
    grpc::ChannelArguments arguments;
    arguments.SetServiceConfigJSON(R"({"methodConfig": [{"name": [{}], "retryPolicy": {
      "maxAttempts": 2, "initialBackoff": "0.01s", "maxBackoff": "0.01s", "backoffMultiplier": 1,
      "retryableStatusCodes": ["UNAVAILABLE"]}}]})");
    return arguments;
  }

  static Channel Make(const Port& port, const grpc::ChannelArguments& arguments = {}) {
    return redial::CreateCustomChannel(port.v4(), grpc::InsecureChannelCredentials(), arguments);
  }

  static void ExpectCallThatDoesNotWaitToFail(const Channel& channel) {
    grpc::ClientContext context;
    context.set_wait_for_ready(false);
    context.set_deadline(absl::ToChronoTime(absl::Now() + kPatience));
    const grpc::Status status = Call(kStyles[0], channel, {}, &context);
    EXPECT_EQ(status.error_code(), grpc::StatusCode::UNAVAILABLE) << status.error_message();
  }

 private:
  const Variable hand_off_{"REDIAL_HAND_OFF", GetParam().hand_off};
  const Variable fallback_{"REDIAL_FALLBACK", GetParam().fallback};
  const Variable quiet_{"REDIAL_LOG", "off"};
  // redial makes gRPC's own backoff at least as long as an attempt. With this setting, a call that
  // was left to that backoff fails, where by default it would only be late.
  const Variable attempt_timeout_{"REDIAL_ATTEMPT_TIMEOUT", "3600"};
  const Variable timeout_{"REDIAL_TIMEOUT", absl::FormatDuration(kPatience)};
};

TEST_P(SharedBackoff, ServerIsFoundThoughALaterChannelFailedToDialFirst) {
  for (const bool first_is_idle : {true, false}) {
    const Port port;
    const Channel first = Make(port);
    const Channel later = Make(port);
    PendingCall call(later);
    ASSERT_TRUE(
        Eventually([&] { return later->GetState(false) == GRPC_CHANNEL_TRANSIENT_FAILURE; }));
    first->GetState(/*try_to_connect=*/!first_is_idle);
    const Server server(port.v4());
    const Said said = call.Get();
    EXPECT_EQ(said.code, grpc::StatusCode::OK) << first_is_idle << ": " << said.message;
  }
}

TEST_P(SharedBackoff, RetryPolicyRunsThoughAnotherChannelFailedToDialFirst) {
  const Port port;
  const grpc::ChannelArguments retries = WithRetryPolicy();
  for (const Channel& channel : {Make(port, retries), Make(port, retries), Make(port, retries)})
    ExpectCallThatDoesNotWaitToFail(channel);
}

// In each outage, channels join, leave, and ask for the server in every way and in any order.
TEST_P(SharedBackoff, EveryChannelRecoversWhicheverAsksFirst) {
  Authority authority;
  const std::string certificate = authority.Issue("IP:127.0.0.1");
  const auto tls = grpc::SslCredentials({ReadFile(authority.file()), "", ""});
  for (int seed = 0; seed < 12 && !HasFailure(); ++seed) {
    SCOPED_TRACE(seed);
    std::mt19937 random(seed);
    const Port port;
    const bool uses_tls = random() % 3 == 0;
    const auto arguments = random() % 2 == 0 ? WithRetryPolicy() : grpc::ChannelArguments();
    const auto make = [&] {
      return uses_tls ? redial::CreateCustomChannel(port.v4(), tls, arguments)
                      : Make(port, arguments);
    };
    ServerOptions settings;
    if (uses_tls) settings.certificate = certificate;
    const Port back;
    const Server server(back.v4(), settings);
    std::vector<Channel> channels = {make(), make()};
    for (int outage = 0; outage < 3; ++outage) {
      channels.push_back(make());
      std::shuffle(channels.begin(), channels.end(), random);
      if (random() % 2 == 0) channels.pop_back();
      std::list<PendingCall> calls;
      for (const Channel& channel : channels) {
        const auto choice = random() % 4;
        if (choice == 0) calls.emplace_back(channel);
        if (choice == 1) ExpectCallThatDoesNotWaitToFail(channel);
        if (choice == 2) channel->GetState(/*try_to_connect=*/true);
      }
      // A port forward comes and goes in the server's place, since it closes every socket as it
      // ends.
      std::optional<TcpServer> forward(std::in_place, "127.0.0.1", port.number(),
                                       [&](int fd) { Forward(fd, back.number()); });
      for (const Channel& channel : channels) calls.emplace_back(channel);
      for (PendingCall& call : calls) {
        const Said said = call.Get();
        EXPECT_EQ(said.code, grpc::StatusCode::OK) << said.message;
      }
      forward.reset();
      // A call could be cut if it began before its channel had seen the connection end.
      for (const Channel& channel : channels)
        ASSERT_TRUE(Eventually([&] { return channel->GetState(false) != GRPC_CHANNEL_READY; }));
    }
  }
}

INSTANTIATE_TEST_SUITE_P(When, SharedBackoff,
                         testing::Values(WhoDials{"RedialDials", "on", "on"},
                                         WhoDials{"GrpcDialsOneAddress", "off", "off"},
                                         WhoDials{"GrpcDialsTwoAddresses", "off", "on"}),
                         testing::PrintToStringParamName());

}  // namespace
}  // namespace redial::test
