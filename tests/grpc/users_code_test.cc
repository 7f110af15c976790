// The user's callbacks and interceptors, and the user's process.
#include <atomic>
#include <csignal>

#include <absl/time/clock.h>

#include "support/calls.h"
#include "support/process.h"
#include "support/server.h"

namespace redial::test {
namespace {

using grpc::StatusCode;
using grpc::experimental::InterceptionHookPoints;
using Type = Event::Type;

// Blocks every callback that it is put in, until it is destroyed.
class Blocker {
 public:
  void Block(Options& options) const {
    options.on_event = [released = released_, entered = entered_](const Event&) {
      ++*entered;
      released.wait();
    };
  }
  int entered() const { return *entered_; }

 private:
  std::promise<void> release_;
  std::shared_future<void> released_ = release_.get_future().share();
  std::shared_ptr<std::atomic<int>> entered_ = std::make_shared<std::atomic<int>>();
};

TEST(StuckCallbacks, HundredsOfThemStarveNoOtherConnection) {
  const Port port;
  const Blocker blocker;
  Options stuck = Quiet();
  blocker.Block(stuck);
  const Group group = Group::Open(std::vector(300, port.v4()), stuck).value();
  ASSERT_TRUE(Eventually([&] { return blocker.entered() == 300; }));
  Recorder recorder;
  const Connection other = Open(port.v4(), recorder.options());
  recorder.Await(Type::kAttemptFailed);
}

// At a second each, these would outlast the test's time limit.
TEST(StuckCallbacks, DelayAFailedConnectAllOnceAndNotOnceEach) {
  const Port port;
  const Blocker blocker;
  Options options = Quiet();
  options.max_attempts = 1;
  blocker.Block(options);
  EXPECT_EQ(GetDiagnoses(ConnectAll(std::vector(400, port.v4()), options).status()).size(), 400U);
}

TEST(Callbacks, NoneStartsAfterCloseOrAFailedConnect) {
  const Port closed;
  const Port open;
  const Server server(open.v4());
  const auto late = std::make_shared<std::atomic<int>>();
  for (int round = 0; round < 300; ++round) {
    const auto over = std::make_shared<std::atomic<bool>>();
    Options options = Quiet();
    options.max_attempts = 1;
    options.on_event = [=](const Event&) { *late += static_cast<int>(*over); };
    options.on_connect = [=](const auto& /*channel*/) {
      *late += static_cast<int>(*over);
      return absl::OkStatus();
    };
    if (round % 3 == 0) {
      EXPECT_FALSE(Connect(closed.v4(), options).ok());
    } else {
      const Connection connection = Open((round % 3 == 1 ? open : closed).v4(), options);
      connection.Wait(absl::Microseconds(10 * round)).IgnoreError();
      connection.Close();
    }
    *over = true;
  }
  EXPECT_EQ(*late, 0);
}

TEST(Callbacks, ProgramThatOneStartsCanBeStopped) {
  const Port port;
  const auto code = std::make_shared<std::promise<int>>();
  Options options = Quiet();
  options.backoff = {absl::Hours(1), 1, absl::Hours(1), 0};
  options.timeout = absl::InfiniteDuration();
  options.on_event = [code](const Event&) {
    Process child({"sleep", "20"});
    child.Signal(SIGTERM);
    code->set_value(child.Finish());
  };
  const Connection connection = Open(port.v4(), options);
  EXPECT_EQ(code->get_future().get(), 128 + SIGTERM);
}

TEST(Abandoning, UnansweredHealthCheckDoesNotKeepTheConnectionAlive) {
  using std::string_literals::operator""s;
  const Port port;
  std::promise<void> asked;
  std::promise<void> hung_up;
  const TcpServer mute("127.0.0.1", port.number(), [&](int fd) {
    Send(fd, "\0\0\0\4\0\0\0\0\0"s);
    for (std::string all; all.find("Health/Check") == std::string::npos;) {
      const std::string more = Receive(fd);
      if (more.empty()) return;
      all += more;
    }
    asked.set_value();
    StaySilent(fd);
    hung_up.set_value();
  });
  Options options = Quiet();
  options.health_service = "";
  options.timeout = absl::InfiniteDuration();
  options.attempt_timeout = absl::Hours(1);
  {
    const Connection connection = Open(port.v4(), options);
    asked.get_future().wait();
  }
  EXPECT_EQ(hung_up.get_future().wait_for(absl::ToChronoSeconds(kPatience)),
            std::future_status::ready);
}

TEST(Interceptors, OneThatThrowsOnAHealthCheckFailsOnlyThat) {
  const Port port;
  ServerOptions settings;
  settings.health = true;
  const Server server(port.v4(), settings);
  for (const auto hook : {InterceptionHookPoints::PRE_SEND_INITIAL_METADATA,
                          InterceptionHookPoints::POST_RECV_STATUS}) {
    Options options = Intercepting([hook](Batch* batch) {
      if (batch->QueryInterceptionHookPoint(hook)) throw 7;
    });
    options.health_service = "";
    options.max_attempts = 1;
    const absl::Status status = Connect(port.v4(), options).status();
    // After the answer has come, there is nothing left to spoil.
    EXPECT_THAT(Message(status), hook == InterceptionHookPoints::POST_RECV_STATUS
                                     ? testing::Matcher<std::string>(IsEmpty())
                                     : HasSubstr("an interceptor threw"));
  }
}

TEST(Interceptors, OneThatBlocksOnAHealthCheckDelaysNoOtherConnection) {
  const Port port;
  ServerOptions settings;
  settings.health = true;
  const Server server(port.v4(), settings);
  std::promise<void> release;
  const auto entered = std::make_shared<std::atomic<bool>>();
  Options blocked = Intercepting([entered, released = release.get_future().share()](Batch* batch) {
    if (!batch->QueryInterceptionHookPoint(InterceptionHookPoints::POST_RECV_STATUS)) return;
    *entered = true;
    released.wait();
  });
  blocked.health_service = "";
  const Connection stuck = Open(port.v4(), blocked);
  ASSERT_TRUE(Eventually([&] { return entered->load(); }));
  Options options = Quiet();
  options.health_service = "";
  EXPECT_TRUE(Connect(port.v4(), options).ok());
  release.set_value();
}

// The caller of TryCancel may destroy the call as soon as that returns.
TEST(Interceptors, OneThatBlocksOnAHeldCallIsOutlastedByItsCancellation) {
  const Port port;
  const auto entered = std::make_shared<std::atomic<bool>>();
  const auto left = std::make_shared<std::atomic<bool>>();
  const Connection connection = Open(
      port.v4(), Intercepting([=](Batch* batch) {
        if (!batch->QueryInterceptionHookPoint(InterceptionHookPoints::PRE_SEND_INITIAL_METADATA))
          return;
        *entered = true;
        absl::SleepFor(Seconds(2));
        *left = true;
      }));
  std::optional<Server> server;
  BeginAndAbandon(connection.channel(), std::nullopt, {}, [&] {
    server.emplace(port.v4());
    EXPECT_TRUE(Eventually([&] { return entered->load(); }));
  });
  EXPECT_TRUE(*left);
}

TEST(Callbacks, OneThatOutlastsCloseKeepsWhatItCaptured) {
  const Port port;
  auto captured = std::make_shared<std::string>(100, 'x');
  const std::weak_ptr<std::string> watched = captured;
  std::promise<void> release;
  const auto entered = std::make_shared<std::atomic<bool>>();
  {
    Options options = Quiet();
    options.on_event = [captured = std::move(captured), entered,
                        released = release.get_future().share()](const Event&) {
      *entered = true;
      released.wait();
      EXPECT_EQ(captured->size(), 100U);
    };
    const Connection connection = Open(port.v4(), options);
    ASSERT_TRUE(Eventually([&] { return entered->load(); }));
    connection.Close();
  }
  EXPECT_FALSE(watched.expired());
  release.set_value();
  EXPECT_TRUE(Eventually([&] { return watched.expired(); }));
}

TEST(Connections, LeavesOutThatOfACheck) {
  const Port port;
  const TcpServer silent("127.0.0.1", port.number(), StaySilent);
  Options options = Quiet();
  options.timeout = Milliseconds(500);
  auto checking = std::async(std::launch::async, [&] { return Check(port.v4(), options); });
  while (checking.wait_for(std::chrono::milliseconds(1)) != std::future_status::ready) {
    for (const Connection& connection : Connections())
      ASSERT_NE(connection.diagnosis().target, port.v4());
  }
}

TEST(Interceptors, AnythingThrownWhileMakingThemIsARefusal) {
  Options options = Quiet();
  options.interceptors = []() -> InterceptorFactories { throw 7; };
  EXPECT_TRUE(absl::IsInvalidArgument(Connection::Open("127.0.0.1:1", options).status()));
  EXPECT_TRUE(absl::IsInvalidArgument(Check("127.0.0.1:1", options).status()));
}

TEST(Interceptors, SeeTheDiagnosisAndNothingMadeUp) {
  const Port port;
  const auto seen = std::make_shared<std::string>();
  Options options = Intercepting([seen](Batch* batch) {
    if (batch->QueryInterceptionHookPoint(InterceptionHookPoints::POST_RECV_STATUS))
      *seen = batch->GetRecvStatus()->error_message();
  });
  options.calls_wait = false;
  const Said said = Say(Open(port.v4(), options));
  EXPECT_EQ(said.message, *seen);
  EXPECT_THAT(*seen,
              AllOf(HasSubstr("refused"), Not(HasSubstr("255.255")), Not(HasSubstr(".invalid"))));
}

TEST(Exit, FullStandardErrorDoesNotHoldItUp) {
  const Port live;
  const Port dead;
  const Server server(live.v4());
  EXPECT_EQ(Process({LEAVE_MAIN, live.v4(), dead.v4(), "with a full pipe"}).Finish(), 0);
}

TEST(Sockets, ProbesThatAreAbandonedLeaveNoneOpen) {
  const Port port;
  ServerProcess server(port.v4());
  server.Listen();
  const int before = CountDescriptors("socket:");
  for (int round = 0; round < 400; ++round) {
    Options options = Quiet();
    options.timeout = absl::Microseconds(300 + 10 * round);
    EXPECT_TRUE(Check(port.v4(), options).ok());
  }
  EXPECT_TRUE(Eventually([&] { return CountDescriptors("socket:") <= before; }));
}

}  // namespace
}  // namespace redial::test
