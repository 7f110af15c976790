// The causes below TLS, from real sockets.
#include <sys/resource.h>
#include <sys/stat.h>

#include <absl/strings/ascii.h>
#include <absl/strings/escaping.h>

#include "diagnosis/expect_cause.h"
#include "route/address.h"
#include "runtime/system.h"
#include "support/calls.h"
#include "support/network.h"
#include "support/process.h"
#include "support/server.h"

namespace redial::test {
namespace {

Options Impatient() {
  Options options = Quiet();
  options.attempt_timeout = Milliseconds(400);
  return options;
}

TEST(Cause, Refused) {
  const Port port;
  ExpectCause(port.v4(), Cause::kRefused, port.v4());
  ExpectCause("unix:/no/such.sock", Cause::kRefused, "/no/such.sock");
}

TEST(Cause, BoundElsewhere) {
  const Port port;
  const Server server(port.On("127.0.0.2"));
  ExpectCause(port.v4(), Cause::kBoundElsewhere, port.On("127.0.0.2"));
}

TEST(Cause, IsOfTheMachineAsItIsNowHoweverFastFailuresCome) {
  const Port port;
  Options options = Quiet();
  options.max_attempts = 1;
  const auto cause = [&] { return GetDiagnosis(Connect(port.v4(), options).status())->cause; };
  for (int i = 0; i < 100; ++i) {
    ASSERT_EQ(cause(), Cause::kRefused) << i;
    const TcpServer elsewhere("127.0.0.2", port.number(), HangUp);
    ASSERT_EQ(cause(), Cause::kBoundElsewhere) << i;
  }
}

TEST(Cause, TimedOutOnAPeerThatSaysNothing) {
  const Port port;
  const TcpServer silent("127.0.0.1", port.number(), StaySilent);
  ExpectCause(port.v4(), Cause::kTimedOut, "does not answer", Impatient());
  ExpectCause("grpcs://" + port.v4(), Cause::kTimedOut, port.v4(), Impatient());
}

TEST(Cause, NotGrpc) {
  for (const char* greeting : {"HTTP/1.1 400 Bad Request", "SSH-2.0-OpenSSH_9.2"}) {
    const Port port;
    const TcpServer other("::1", port.number(), Answer(greeting + std::string("\r\n\r\n")));
    ExpectCause(port.v4(), Cause::kNotGrpc, greeting);
    ExpectCause("grpcs://" + port.v4(), Cause::kNotGrpc, greeting);
  }
}

TEST(Cause, PeersBytesStayText) {
  const Port port;
  const TcpServer hostile("127.0.0.1", port.number(),
                          Answer("\033[2J\xFF\"{}%s" + std::string(9000, 'x') + "\nforged"));
  const std::string message = ExpectCause(port.v4(), Cause::kNotGrpc, "\\x1b[2J");
  EXPECT_TRUE(std::all_of(message.begin(), message.end(), absl::ascii_isprint));
  EXPECT_LT(message.size(), 400U);
}

TEST(Cause, ClosedByPeer) {
  const Port port;
  const TcpServer forwarder("127.0.0.1", port.number(), HangUp);
  ExpectCause(port.v4(), Cause::kClosedByPeer, port.v4());
  if (kReadsCertificates) ExpectCause("grpcs://" + port.v4(), Cause::kClosedByPeer, port.v4());
}

TEST(Cause, NotServing) {
  const Port port;
  ServerOptions settings;
  settings.health = true;
  Server server(port.v4(), settings);
  server.SetServing("trainer", false);
  Options options = Quiet();
  options.health_service = "trainer";
  ExpectCause(port.v4(), Cause::kNotServing, "\"trainer\" is not serving", options);
  options.health_service = "typo";
  ExpectCause(port.v4(), Cause::kNotServing, "does not know service \"typo\"", options);
}

TEST(Cause, UnknownKeepsTheTextOfGrpc) {
  using std::string_literals::operator""s;
  const Port port;
  // It passes for HTTP/2 until its settings are read.
  const TcpServer broken("127.0.0.1", port.number(), [](int fd) {
    Answer("\0\0\5\4\0\0\0\0\0wrong"s)(fd);
    StaySilent(fd);
  });
  ExpectCause(port.v4(), Cause::kUnknown, "gRPC says: ");
}

TEST(Cause, NameNotFoundAndDnsUnavailable) {
  REQUIRE_OWN_NETWORK();
  ExpectCause("ps-0.test:1", Cause::kDnsUnavailable, "ps-0.test");
  NameServer dns;
  ExpectCause("ps-0.test:1", Cause::kNameNotFound, "ps-0.test");
  dns.silent = true;
  ExpectCause("ps-0.test:1", Cause::kDnsUnavailable, "no answer", Impatient());
}

TEST(Cause, TimedOutAndUnreachable) {
  REQUIRE_OWN_NETWORK();
  ExpectCause("198.51.100.1:1", Cause::kUnreachable, "198.51.100.1:1");
  Firewall("tcp dport 1 drop");
  ExpectCause(kHostA + std::string(":1"), Cause::kTimedOut, "firewall", Impatient());
}

TEST(Cause, FirewallThatRejectsAndQueueThatIsFull) {
  REQUIRE_OWN_NETWORK();
  Firewall("tcp dport 1 reject with icmpx admin-prohibited");
  ExpectCause(kHostA + std::string(":1"), Cause::kUnreachable, "firewall rejects");
  const internal::Address address = *internal::Address::FromIp(kHostA, 2);
  const std::array fds = {internal::Fd(socket(AF_INET, SOCK_STREAM, 0)),
                          internal::Fd(socket(AF_INET, SOCK_STREAM, 0))};
  ASSERT_EQ(bind(fds[0].get(), address.data(), address.size()) + listen(fds[0].get(), 0), 0);
  ASSERT_EQ(connect(fds[1].get(), address.data(), address.size()), 0);
  ExpectCause(address.ToString(), Cause::kTimedOut, "accept queue is full", Impatient());
}

TEST(Cause, UnixSocketThatThisUserMayNotWriteTo) {
  const TempDirectory directory;
  const std::string path = directory.Path("hub.sock");
  const Server server("unix:" + path);
  ASSERT_EQ(chmod(path.c_str(), 0), 0);
  const uid_t user = geteuid();
  constexpr uid_t kNobody = 65534;
  ASSERT_EQ(seteuid(user == 0 ? kNobody : user), 0);
  ExpectCause("unix:" + path, Cause::kPermissionDenied, "permission");
  EXPECT_EQ(seteuid(user), 0);
}

TEST(Cause, IgnoredProxyVariableIsNamedOnlyWhenTheConnectionFails) {
  REQUIRE_OWN_NETWORK();
  const Port port;
  const Variable proxy("HTTPS_PROXY", "http://127.0.0.1:1");
  ExpectCause(port.On(kHostA), Cause::kRefused, "does not read HTTPS_PROXY");
  const Server server(port.On(kHostA));
  EXPECT_EQ(Check(port.On(kHostA))->warning, "");
}

TEST(Cause, ServerThatObjectsToPingsIsNamedInTheCall) {
  const Port port;
  const Server server(port.v4());
  Options options = Quiet();
  options.keepalive = {Milliseconds(100), kPatience, /*while_idle=*/true};
  EXPECT_THAT(Say(OpenReady(port.v4(), options), Blocking()).message, HasSubstr("keepalive pings"));
}

TEST(Warning, PathThatSwallowsLargePackets) {
  REQUIRE_OWN_NETWORK();
  const Port port;
  const Server server(port.On(kHostA));
  Firewall("meta length > 1400 drop");
  Options options = Quiet();
  options.attempt_timeout = Seconds(2);
  EXPECT_THAT(Check(port.On(kHostA), options)->warning, HasSubstr("MTU"));
}

TEST(Warning, NamedServiceCouldNotBeChecked) {
  const Port port;
  const Server server(port.v4());
  Options options = Quiet();
  options.health_service = "trainer";
  EXPECT_THAT(OpenReady(port.v4(), options).diagnosis().warning, HasSubstr("could not be checked"));
  EXPECT_THAT(Check(port.v4(), options)->warning, HasSubstr("could not be checked"));
}

TEST(Cause, ProxyFailedAndItsPasswordIsNotShown) {
  REQUIRE_OWN_NETWORK();
  const Port port;
  const Variable proxy("https_proxy", "http://user:hunter2@" + port.v4());
  ExpectCause("ps-0.test:1", Cause::kProxyFailed, "https_proxy, cannot be reached");
  const TcpServer echoing("127.0.0.1", port.number(), [](int fd) {
    const bool signed_in =
        Receive(fd).find(absl::Base64Escape("user:hunter2")) != std::string::npos;
    Send(fd, signed_in ? "HTTP/1.1 403 hunter2\r\n\r\n" : "HTTP/1.1 407 Who?\r\n\r\n");
  });
  ExpectCause("ps-0.test:1", Cause::kProxyFailed, "HTTP 403");
  Options options = Quiet();
  options.max_attempts = 1;
  EXPECT_THAT(Connect("ps-0.test:1", options).status().ToString(),
              AllOf(HasSubstr("adding ps-0.test to no_proxy"), Not(HasSubstr("hunter2"))));
}

TEST(Cause, OutOfDescriptors) {
  const Port port;
  ServerProcess server(port.v4());
  server.Listen();
  const Connection first = OpenReady(port.v4());
  rlimit before{};
  getrlimit(RLIMIT_NOFILE, &before);
  const rlimit few = {static_cast<rlim_t>(CountDescriptors()) + 30, before.rlim_max};
  setrlimit(RLIMIT_NOFILE, &few);
  Options options = Quiet();
  options.max_attempts = 3;
  options.backoff = Backoff::Local();
  const absl::Status status = ConnectAll(std::vector(60, port.v4()), options).status();
  setrlimit(RLIMIT_NOFILE, &before);
  EXPECT_THAT(Message(status), AllOf(HasSubstr("out_of_resources"),
                                     HasSubstr("limit is " + std::to_string(few.rlim_cur))));
}

TEST(Warning, TwoProcessesShareAPort) {
  const Port port;
  ServerProcess one(port.v4());
  one.Listen();
  EXPECT_EQ(OpenReady(port.v4()).diagnosis().warning, "");
  ServerProcess two(port.v4());
  two.Listen();
  Recorder recorder;
  const Connection connection = OpenReady(port.v4(), recorder.options());
  for (const std::string& warning : {connection.diagnosis().warning, Check(port.v4())->warning,
                                     recorder.Await(Event::Type::kReady).warning}) {
    EXPECT_THAT(warning, HasSubstr("2 listeners share " + port.v4()));
  }
}

TEST(Warning, OneProcessWithSeveralListenersIsNormal) {
  const Port port;
  const Server one(port.v4());
  const Server two(port.v4());
  EXPECT_EQ(OpenReady(port.v4()).diagnosis().warning, "");
}

}  // namespace
}  // namespace redial::test
