// Random programs against random servers, each on a plain channel and on redial. They may differ
// only as "Calls during an outage" in docs/library.md says. REDIAL_SEED replays one.
#include <random>

#include <absl/strings/str_format.h>
#include <absl/time/clock.h>
#include <grpcpp/create_channel.h>

#include "support/calls.h"
#include "support/server.h"

namespace redial::test {
namespace {

using grpc::StatusCode;

constexpr int kTrials = 240;

// What the server does once it has the call. One that is late has not started.
enum class Behaviour { kAnswers, kIsLate, kIsKilled, kDrains, kAges };
// All but the last two come when the call is stuck, at the server or waiting for it.
enum class Interruption { kNone, kDeadline, kCancel, kAbandon, kCancelFirst, kCancelAtRandom };
enum class Kind { kQueued, kIntercepted, kRegistered };

struct Trial {
  explicit Trial(uint64_t seed) {
    std::mt19937_64 random(seed);
    const std::array texts = {"no such round",
                              "failed to connect to all addresses",
                              "Socket closed",
                              "ipv4:255.255.255.255:1",
                              "endpoint: Connection reset",
                              "Deadline Exceeded",
                              "Cancelled",
                              "50% \xe2\x9c\x93\n"};
    style = random() % kStyles.size();
    if (const auto flag = random() % 3; flag != 0) wait_for_ready = flag == 1;
    behaviour = static_cast<Behaviour>(random() % 5);
    interruption =
        random() % 2 == 0 ? Interruption::kNone : static_cast<Interruption>(1 + random() % 5);
    kind = static_cast<Kind>(random() % 3);
    moment = absl::Microseconds(random() % 2000);
    request.set_id(1);
    request.set_payload(texts[random() % texts.size()]);
    request.set_fail_code(random() % 2 == 0 ? 0 : 1 + random() % 16);
  }

  size_t style;
  std::optional<bool> wait_for_ready;
  Behaviour behaviour;
  Interruption interruption;
  Kind kind;
  absl::Duration moment;
  Request request;
};

struct Outcome {
  grpc::Status status;
  std::string payload;
  int runs = 0;
};

// One trial on one channel, with a server of its own that holds the call until it is let go.
class Scene {
 public:
  Scene(const Trial& trial, bool on_redial) : trial_(trial) {
    if (trial.behaviour != Behaviour::kIsLate) StartServer();
    channel_ = on_redial ? OpenRedial() : OpenPlain();
    grpc::ClientContext context;
    context.set_wait_for_ready(true);
    EXPECT_TRUE(!server_ || Call(kStyles[0], channel_, {}, &context).ok());
  }
  Scene(const Scene&) = delete;
  Scene& operator=(const Scene&) = delete;
  ~Scene() { let_go_ = true; }

  Outcome Finish() {
    if (trial_.interruption == Interruption::kAbandon) {
      BeginAndAbandon(channel_, trial_.wait_for_ready, trial_.request, [] {});
      return {grpc::Status::CANCELLED, "", runs_};
    }
    grpc::ClientContext context;
    if (trial_.wait_for_ready) context.set_wait_for_ready(*trial_.wait_for_ready);
    context.set_deadline(absl::ToChronoTime(
        absl::Now() +
        (trial_.interruption == Interruption::kDeadline ? Milliseconds(100) : kPatience)));
    if (trial_.interruption == Interruption::kCancelFirst) context.TryCancel();
    auto call = std::async(std::launch::async, [&] {
      return kStyles[trial_.style](*Echo::NewStub(channel_), context, trial_.request);
    });
    const bool can_be_stuck = server_ || trial_.wait_for_ready != false;
    if (trial_.interruption == Interruption::kCancelAtRandom && can_be_stuck) {
      absl::SleepFor(trial_.moment);
      context.TryCancel();
    } else if (can_be_stuck && (trial_.interruption == Interruption::kNone ||
                                trial_.interruption == Interruption::kCancel)) {
      server_ ? void(Eventually([&] { return runs_ > 0; })) : absl::SleepFor(10 * trial_.moment);
      trial_.interruption == Interruption::kCancel ? context.TryCancel() : Behave(call);
    }
    auto [status, payload] = call.get();
    return {status, payload, runs_};
  }

 private:
  void StartServer() {
    ServerOptions settings;
    // A trial that interrupts its call ends before the server does anything else. An age limit
    // would race with the interruption: if the server's copy of the deadline passes first on an
    // aged connection, gRPC 1.67 closes the socket and sends no status, on a plain channel too.
    if (trial_.behaviour == Behaviour::kAges && trial_.interruption == Interruption::kNone)
      settings.arguments[GRPC_ARG_MAX_CONNECTION_AGE_MS] = 150;
    settings.on_request = [this](uint64_t id) {
      if (id == 0) return;
      ++runs_;
      Eventually([&] { return let_go_.load(); });
    };
    server_.emplace(back_.v4(), settings);
    front_.emplace("127.0.0.1", port_.number(), [this](int fd) { Forward(fd, back_.number()); });
  }

  void Behave(const std::future<Result>& call) {
    std::future<void> draining;
    const auto connection_ends = [&] {
      return channel_->WaitForStateChange(GRPC_CHANNEL_READY,
                                          absl::ToChronoTime(absl::Now() + kPatience));
    };
    if (trial_.behaviour == Behaviour::kIsLate) StartServer();
    if (trial_.behaviour == Behaviour::kIsKilled) {
      front_.reset();
      call.wait();
    }
    if (trial_.behaviour == Behaviour::kDrains)
      draining = std::async(std::launch::async, [&] { server_->Drain(); });
    if (trial_.behaviour == Behaviour::kDrains || trial_.behaviour == Behaviour::kAges) {
      EXPECT_TRUE(connection_ends());
    }
    let_go_ = true;
    call.wait();
  }

  std::shared_ptr<grpc::Channel> OpenPlain() const {
    grpc::ChannelArguments arguments;
    arguments.SetInt(GRPC_ARG_INITIAL_RECONNECT_BACKOFF_MS, 100);
    arguments.SetInt(GRPC_ARG_USE_LOCAL_SUBCHANNEL_POOL, 1);
    if (trial_.interruption == Interruption::kCancelAtRandom) TurnOffGrpcRetries(arguments);
    return grpc::CreateCustomChannel(port_.v4(), grpc::InsecureChannelCredentials(), arguments);
  }

  std::shared_ptr<grpc::Channel> OpenRedial() const {
    Options options =
        trial_.kind == Kind::kIntercepted ? Intercepting([](Batch* /*batch*/) {}) : Quiet();
    if (trial_.kind == Kind::kRegistered)
      options.on_connect = [](const auto& /*channel*/) { return absl::OkStatus(); };
    if (trial_.interruption == Interruption::kCancelAtRandom)
      TurnOffGrpcRetries(options.channel_arguments);
    return CreateChannel(port_.v4(), options);
  }

  const Trial trial_;
  const Port port_;
  const Port back_;
  std::atomic<int> runs_ = 0;
  std::atomic<bool> let_go_ = false;
  std::optional<Server> server_;
  std::optional<TcpServer> front_;
  std::shared_ptr<grpc::Channel> channel_;
};

void Compare(uint64_t seed) {
  const Trial trial(seed);
  SCOPED_TRACE(
      absl::StrFormat("REDIAL_SEED=%d: style %d, flag %d, behaviour %d, interruption %d, kind %d",
                      seed, trial.style, trial.wait_for_ready ? *trial.wait_for_ready : -1,
                      static_cast<int>(trial.behaviour), static_cast<int>(trial.interruption),
                      static_cast<int>(trial.kind)));
  // The first difference: a call that says nothing waits, as if it had asked to.
  const bool waits_unasked = trial.behaviour == Behaviour::kIsLate && !trial.wait_for_ready;
  Trial for_plain = trial;
  if (waits_unasked) for_plain.wait_for_ready = true;
  auto plain_run = std::async(std::launch::async,
                              [&] { return Scene(for_plain, /*on_redial=*/false).Finish(); });
  const Outcome ours = Scene(trial, /*on_redial=*/true).Finish();
  const Outcome plain = plain_run.get();

  // The second: if its deadline passes meanwhile, it has the code that it would have had unwaited.
  const bool ran_out = waits_unasked && trial.interruption == Interruption::kDeadline;
  EXPECT_EQ(ours.status.error_code(), ran_out ? StatusCode::UNAVAILABLE : plain.status.error_code())
      << ours.status.error_message() << " against " << plain.status.error_message();
  EXPECT_LE(ours.runs, NeverSent(ours.status) ? 0 : 1);
  // The third: a status that no server wrote may gain a diagnosis.
  if (trial.interruption != Interruption::kNone) return;
  EXPECT_EQ(ours.runs, plain.runs);
  if (trial.behaviour == Behaviour::kIsKilled || plain.runs == 0) {
    EXPECT_TRUE(GetDiagnosis(ours.status)) << ours.status.error_message();
  } else if (GetDiagnosis(ours.status)) {
    // The server sent the very status that gRPC gives for a closed socket, and closed its socket.
    EXPECT_THAT(trial.behaviour, testing::AnyOf(Behaviour::kDrains, Behaviour::kAges));
    EXPECT_EQ(plain.status.error_code(), StatusCode::UNAVAILABLE);
    EXPECT_EQ(plain.status.error_message(), "Socket closed");
    EXPECT_THAT(ours.status.error_message(), testing::StartsWith("Socket closed ("));
  } else {
    EXPECT_EQ(ours.status.error_message(), plain.status.error_message());
    EXPECT_EQ(ours.payload, plain.payload);
  }
}

TEST(Differential, RedialDiffersFromAPlainChannelOnlyAsTheManualSays) {
  if (const char* replay = std::getenv("REDIAL_SEED")) return Compare(std::stoull(replay));
  for (uint64_t seed = 1; seed <= kTrials; ++seed) Compare(seed);
}

}  // namespace
}  // namespace redial::test
