// The struct that redial declares for itself, against the gRPC that is linked.
#include "grpc/compat/socket_mutator.h"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/syscall.h>

#include <grpcpp/create_channel.h>

#include "dial/kernel_facts.h"
#include "dial/socket_calls.h"
#include "grpc/compat/self_test.h"
#include "support/calls.h"
#include "support/network.h"
#include "support/server.h"

namespace {
std::atomic<bool> second_connect_fails = false;
}

// With the flag set, as on a kernel that does not have Linux's rule.
extern "C" int connect(int fd, const sockaddr* address, socklen_t size) {
  sockaddr_storage peer{};
  socklen_t peer_size = sizeof(peer);
  if (second_connect_fails &&
      getpeername(fd, reinterpret_cast<sockaddr*>(&peer), &peer_size) == 0) {
    errno = EISCONN;
    return -1;
  }
  return static_cast<int>(syscall(SYS_connect, fd, address, size));
}

namespace redial::test {
namespace {

using grpc::StatusCode;
using internal::GetOption;
using internal::MakeSocketMutator;

TEST(SocketMutator, GetsGrpcsSocketDecidesTheDialAndIsDestroyed) {
  const Port port;
  const Server server(port.v4());
  for (const bool allows : {true, false}) {
    auto type = std::make_shared<std::atomic<int>>(0);
    const std::weak_ptr<void> alive = type;
    {
      grpc::ChannelArguments arguments;
      arguments.SetInt(GRPC_ARG_USE_LOCAL_SUBCHANNEL_POOL, 1);
      arguments.SetSocketMutator(MakeSocketMutator([type, allows](int fd) {
        *type = GetOption<int>(fd, SOL_SOCKET, SO_TYPE);
        return allows;
      }));
      const auto channel =
          grpc::CreateCustomChannel(port.v4(), grpc::InsecureChannelCredentials(), arguments);
      EXPECT_EQ(Call(kStyles[0], channel).ok(), allows);
    }
    EXPECT_EQ(*std::exchange(type, nullptr), SOCK_STREAM);
    EXPECT_TRUE(Eventually([&] { return alive.expired(); }));
  }
}

TEST(SocketMutator, UsersOwnStillRuns) {
  const Port port;
  const auto dials = std::make_shared<std::atomic<int>>(0);
  Options options = Quiet();
  options.channel_arguments.SetSocketMutator(
      MakeSocketMutator([dials](int /*fd*/) { return ++*dials > 0; }));
  const Server server(port.v4());
  EXPECT_EQ(Say(OpenReady(port.v4(), options)).code, StatusCode::OK);
  EXPECT_GE(*dials, 1);
}

// The client's end of the connection to `port`.
int FindSocketTo(const Port& port) {
  for (int fd = 0; fd < 1024; ++fd) {
    sockaddr_in6 peer{};  // the port has the same place in both families
    socklen_t size = sizeof(peer);
    if (getpeername(fd, reinterpret_cast<sockaddr*>(&peer), &size) == 0 &&
        ntohs(peer.sin6_port) == port.number())
      return fd;
  }
  return -1;
}

TEST(SocketMutator, HandedSocketHasTheOptionsOfAPlainChannels) {
  grpc::ChannelArguments arguments;
  arguments.SetInt(GRPC_ARG_KEEPALIVE_TIME_MS, 600000);
  arguments.SetInt(GRPC_ARG_KEEPALIVE_TIMEOUT_MS, 12345);
  arguments.SetInt("grpc.dscp", 10);
  arguments.SetInt("grpc.tcp_receive_buffer_size", 50000);
  const std::array<Port, 2> ports;
  std::vector<std::vector<int>> found;
  for (const Port& port : ports) {
    const Server server(port.v4());
    const Variable quiet("REDIAL_LOG", "off");
    const auto make = found.empty() ? grpc::CreateCustomChannel : redial::CreateCustomChannel;
    const auto channel = make(port.v4(), grpc::InsecureChannelCredentials(), arguments);
    ASSERT_TRUE(Call(kStyles[0], channel).ok());
    const int fd = FindSocketTo(port);
    found.push_back({GetOption<int>(fd, IPPROTO_TCP, TCP_NODELAY),
                     GetOption<int>(fd, IPPROTO_TCP, TCP_USER_TIMEOUT),
                     GetOption<int>(fd, IPPROTO_IP, IP_TOS),
                     static_cast<int>(GetOption<int>(fd, SOL_SOCKET, SO_RCVBUF) == 100000)});
  }
  EXPECT_EQ(found[0][0], 1);
  EXPECT_EQ(found[1], found[0]);
}

TEST(SelfTest, PassesHere) {
  const Connection starts_grpc = Open(Port().v4());
  EXPECT_TRUE(internal::GrpcCallsTheMutator());
  EXPECT_TRUE(internal::ChannelsShareSubchannels());
  internal::DriverFacts facts;
  AddKernelFacts(facts);
  EXPECT_EQ(facts.hand_off, internal::HandOffSupport::kFull);
  EXPECT_FALSE(facts.lacks_tcp_info);
}

TEST(SelfTest, WhereItFailsGrpcDialsForItselfWithOneWarning) {
  REQUIRE_OWN_NETWORK();  // for a process of its own
  second_connect_fails = true;
  const Port port;
  NameServer dns;
  Recorder recorder;
  Options options = recorder.options();
  options.log.format = Log::Format::kText;
  testing::internal::CaptureStderr();
  Open(port.v4(), options).Close();
  const Connection connection = Open(port.On("hub.test"), options);
  recorder.Await(Event::Type::kAttemptFailed, Cause::kNameNotFound);
  dns.Set("hub.test", {kHostB, kHostA});
  recorder.Await(Event::Type::kAttemptFailed, Cause::kRefused);
  for (const Event::Type arrival : {Event::Type::kReady, Event::Type::kRecovered}) {
    PendingCall call(connection.channel());
    {
      const Server server(port.On(kHostA));
      EXPECT_EQ(call.Get().code, StatusCode::OK);
      EXPECT_EQ(recorder.Await(arrival).address, port.On(kHostA));
    }
    recorder.Await(Event::Type::kLost);
  }
  const std::string log = testing::internal::GetCapturedStderr();
  EXPECT_THAT(log, HasSubstr("gRPC dials for itself"));
  EXPECT_EQ(log.find("gRPC dials for itself"), log.rfind("gRPC dials for itself"));
}

}  // namespace
}  // namespace redial::test
