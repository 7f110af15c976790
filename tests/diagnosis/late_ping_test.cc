// Calls that gRPC fails because a keepalive ping has run out of time.
#include <future>

#include "support/calls.h"
#include "support/network.h"
#include "support/server.h"
#include "support/sockets.h"

namespace redial::test {
namespace {

using grpc::StatusCode;

// A connection whose pings have a second to be answered.
struct Pinging {
  explicit Pinging(ServerOptions settings = {})
      : server(port.v4(), AllowingPings(std::move(settings))) {
    EXPECT_EQ(Say(connection, large).code, StatusCode::OK);  // which opens HTTP/2's windows
  }

  static ServerOptions AllowingPings(ServerOptions settings) {
    settings.arguments = {{"grpc.http2.max_ping_strikes", 0},
                          {"grpc.http2.lookahead_bytes", 8 << 20}};
    return settings;
  }

  static Options WithPings() {
    Options options = Quiet();
    options.keepalive = Keepalive{Milliseconds(100), Seconds(1), false};
    options.channel_arguments.SetInt("grpc.http2.lookahead_bytes", 8 << 20);
    return options;
  }

  const Request large = WithPayload(std::string(size_t{3} << 20, 'w'));
  const Port port;
  Server server;
  const Connection connection = OpenReady(port.v4(), WithPings());
};

// For as long as this lives, loopback carries 1 Mbit/s.
struct SlowLink {
  SlowLink() {
    Shell(
        "ip link set lo mtu 1500 && "
        "tc qdisc add dev lo root tbf rate 1mbit burst 5000 latency 20ms");
  }
  SlowLink(const SlowLink&) = delete;
  SlowLink& operator=(const SlowLink&) = delete;
  ~SlowLink() { Shell("tc qdisc del dev lo root"); }
};

TEST(LatePing, BehindOurOwnUploadIsNotBlamedOnTheServer) {
  REQUIRE_OWN_NETWORK();
  const Pinging pinging;
  const SlowLink slow;
  EXPECT_THAT(Say(pinging.connection, pinging.large).message, HasSubstr("behind its own upload"));
}

// gRPC keeps the socket until the kernel has taken the write that came after the ping.
TEST(LatePing, IsExplainedWhileTheSocketIsStillOpen) {
  REQUIRE_OWN_NETWORK();
  Shell("echo 4096 800000 800000 >/proc/sys/net/ipv4/tcp_wmem");
  Pinging pinging;
  PendingCall beside(pinging.connection.channel(), Blocking());
  ASSERT_TRUE(pinging.server.AwaitRequests(2));
  std::future<void> uploading;  // awaited once the link is fast again
  const SlowLink slow;
  uploading = std::async(std::launch::async, [&] {
    grpc::ClientContext context;
    Response response;
    const auto stream = Echo::NewStub(pinging.connection.channel())->Upload(&context, &response);
    const Request part = WithPayload(std::string(size_t{64} << 10, 'w'));
    for (int left = 100; left > 0; --left) {
      if (!stream->Write(part)) break;
    }
    context.TryCancel();
    stream->Finish();
  });
  EXPECT_THAT(beside.Get().message, HasSubstr("behind its own upload"));
}

TEST(LatePing, BehindADownloadIsNotCalledSilenceEvenOnceThereIsANewConnection) {
  REQUIRE_OWN_NETWORK();
  std::promise<std::unique_ptr<SlowLink>> slow;
  ServerOptions settings;
  settings.on_request = [&](uint64_t id) {
    if (id == 1) slow.set_value(std::make_unique<SlowLink>());
  };
  const Pinging pinging(settings);
  Request request = pinging.large;
  request.set_id(1);
  grpc::ClientContext context;
  const auto stream = Echo::NewStub(pinging.connection.channel())->Listen(&context, request);
  Response response;
  ASSERT_FALSE(stream->Read(&response));
  slow.get_future().get().reset();
  ASSERT_TRUE(Eventually([&] { return pinging.connection.counters().connections == 2; }));
  EXPECT_THAT(stream->Finish().error_message(), HasSubstr("behind a download"));
}

TEST(LatePing, WithNoAnswerIsSilence) {
  REQUIRE_OWN_NETWORK();
  Pinging pinging;
  PendingCall call(pinging.connection.channel(), Blocking());
  ASSERT_TRUE(pinging.server.AwaitRequests(2));
  Firewall("tcp sport " + std::to_string(pinging.port.number()) + " drop");
  EXPECT_THAT(call.Get().message, HasSubstr("went silent"));
  Firewall("");
}

TEST(LatePing, ThatAGatewayTellsOfIsLeftAlone) {
  const Port port;
  const Server server(port.v4());
  Options options = Quiet();
  options.keepalive = Keepalive{};
  const Connection connection = OpenReady(port.v4(), options);
  for (const char* text : {"keepalive watchdog timeout", "Stream removed (ping timeout)"})
    EXPECT_EQ(Say(connection, Failing(StatusCode::UNAVAILABLE, text)).message, text);
}

}  // namespace
}  // namespace redial::test
