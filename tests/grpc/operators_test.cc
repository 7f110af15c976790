// What an operator can see of the channels in a process.
#include <absl/strings/match.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_replace.h>
#include <grpcpp/create_channel.h>

#include "support/calls.h"
#include "support/server.h"
#include "support/sockets.h"

namespace redial::test {
namespace {

bool IsListed(const std::shared_ptr<grpc::Channel>& channel) {
  const std::vector<Connection> all = Connections();
  return std::any_of(all.begin(), all.end(),
                     [&](const Connection& one) { return one.channel() == channel; });
}

TEST(Operators, FindTheConnectionOfADropInChannel) {
  const Port port;
  const Variable quiet("REDIAL_LOG", "off");
  std::shared_ptr<grpc::Channel> channel =
      redial::CreateChannel(port.v4(), grpc::InsecureChannelCredentials());
  const std::weak_ptr<grpc::Channel> weak = channel;
  {
    const Connection connection = Connection::Of(channel).value();
    PendingCall call(channel);
    EXPECT_TRUE(Eventually([&] { return connection.counters().calls_waiting == 1; }));
    const Server server(port.v4());
    EXPECT_EQ(call.Get().code, grpc::StatusCode::OK);
    EXPECT_EQ(connection.counters().calls_waiting, 0);
    EXPECT_TRUE(IsListed(channel));
    connection.Close();
    EXPECT_FALSE(IsListed(channel));
  }
  channel.reset();
  EXPECT_TRUE(Eventually([&] { return weak.expired(); }));
  EXPECT_FALSE(Connection::Of(grpc::CreateChannel(port.v4(), grpc::InsecureChannelCredentials())));
  EXPECT_FALSE(Connection::Of(nullptr));
}

TEST(Operators, DropInTakesInterceptors) {
  const Port port;
  const Server server(port.v4());
  const Variable quiet("REDIAL_LOG", "off");
  const auto batches = std::make_shared<std::atomic<int>>(0);
  const auto channel = redial::CreateCustomChannelWithInterceptors(
      port.v4(), grpc::InsecureChannelCredentials(), {},
      Intercepting([batches](Batch* /*batch*/) { ++*batches; }).interceptors());
  EXPECT_TRUE(Call(kStyles[0], channel).ok());
  EXPECT_GT(*batches, 0);
}

TEST(Operators, PrometheusTextSumsByTargetAndKeepsTotals) {
  const TempDirectory directory;
  const std::string target = "unix:" + directory.Path("a\\b");
  Options once = Quiet();
  once.timeout = absl::ZeroDuration();
  once.backoff = {absl::Hours(1), 1, absl::Hours(1), 0};
  const std::string shown = GetDiagnosis(Connect(target, once).status())->target;
  const std::string label =
      absl::StrCat("{target=\"", absl::StrReplaceAll(shown, {{"\\", "\\\\"}}), "\"");
  const auto has = [&](const std::string& name, const std::string& rest) {
    return absl::StrContains(PrometheusText(), absl::StrCat("\nredial_", name, label, rest, "\n"));
  };
  const Server server(target);
  {
    const std::array open = {OpenReady(target), OpenReady(target)};
    EXPECT_TRUE(has("up", "} 2"));
  }
  EXPECT_TRUE(has("up", "} 0") && has("connections_total", "} 2") && has("calls_waiting", "} 0"))
      << PrometheusText();
  EXPECT_TRUE(has("attempts_failed_total", ",cause=\"refused\"} 1")) << PrometheusText();
  Shell("promtool check metrics <" + directory.Write("metrics", PrometheusText()));
}

}  // namespace
}  // namespace redial::test
