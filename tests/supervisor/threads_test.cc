// The parts that gRPC's threads share with the loop, driven by threads of the test's own.
// ThreadSanitizer cannot see into gRPC, so this is how it gets to see them.
#include <atomic>
#include <random>
#include <thread>

#include "dial/socket_calls.h"
#include "dial/tcp_dial.h"
#include "grpc/compat/early_goaway.h"
#include "runtime/process.h"
#include "supervisor/call_list.h"
#include "support/testing.h"

namespace redial::test {
namespace {

using internal::Admission;
using internal::CallList;
using internal::ChannelState;

constexpr int kThreads = 4;

// Runs `step` again and again on each of several threads, while this thread runs `meanwhile`.
void RunBeside(const std::function<void(std::mt19937&)>& step,
               const std::function<void()>& meanwhile) {
  std::atomic<bool> is_over = false;
  std::vector<std::thread> threads;
  threads.reserve(kThreads);
  for (int seed = 0; seed < kThreads; ++seed) {
    threads.emplace_back([&, seed] {
      for (std::mt19937 random(seed); !is_over; std::this_thread::yield()) step(random);
    });
  }
  meanwhile();
  is_over = true;
  for (std::thread& thread : threads) thread.join();
}

// What the list has done to one call. It may outlive the call, as a grpc_call does.
struct Fate : internal::HeldBatches {
  void Release() override { ++releases; }
  void End(absl::StatusCode /*code*/, const char* /*message*/) override { ++endings; }
  bool ended() const override { return endings > 0; }

  std::atomic<int> releases = 0;
  std::atomic<int> endings = 0;
};

struct FakeCall : CallList::Call {
  explicit FakeCall(const std::atomic<ChannelState>& state) : state(state) {}

  const char* method() const override { return "/a/b"; }
  ChannelState channel_state() const override { return state; }
  internal::Task PrepareToCancel(absl::StatusCode code, const char* message) override {
    return [fate = fate, code, message] { fate->End(code, message); };
  }

  const std::atomic<ChannelState>& state;
  const std::shared_ptr<Fate> fate = std::make_shared<Fate>();
};

TEST(Threads, TheListOfCallsEndsOrReleasesEachAtMostOnce) {
  ASSERT_TRUE(internal::StartRuntime().ok());
  const auto plan = internal::MakePlan("127.0.0.1:1", {}, {}).value();
  const auto runner =
      std::make_shared<internal::SupervisorRunner>(plan, Quiet().log, nullptr, internal::Now());
  const auto list = std::make_shared<CallList>(plan, runner);
  const auto state = std::make_shared<std::atomic<ChannelState>>(ChannelState::kIdle);
  list->SetChannel([state] { return state->load(); });
  std::atomic<int> ended = 0;
  std::atomic<int> released = 0;

  const auto make_call = [&](std::mt19937& random) {
    FakeCall call(*state);
    std::function<std::shared_ptr<internal::HeldBatches>()> hold;
    if (random() % 2 == 0) hold = [&] { return call.fate; };
    call.step = 1;
    list->Add(call, {internal::Patience::kOneAttempt}, hold);
    if (random() % 8 == 0) list->NoteFailedWrite(call);
    absl::SleepFor(absl::Microseconds(random() % 500));  // for which the call lasts
    call.heard = random() % 4 == 0;
    list->Remove(call, /*failed=*/random() % 2 == 0);
    EXPECT_LE(call.fate->endings, 1);
    EXPECT_LE(call.fate->releases, 1);
    ended += call.fate->endings;
    released += call.fate->releases;
  };
  RunBeside(make_call, [&] {
    internal::Report report;
    const auto publish = [&](ChannelState now, Admission admission) {
      *state = now;
      report.admission = admission;
      list->OnReport(report);
      list->IsClearToConnect();
      absl::SleepFor(absl::Microseconds(200));
    };
    EXPECT_TRUE(Eventually([&] {
      publish(ChannelState::kFailed, Admission::kWaiting);
      report.cutoffs.one_attempt = list->ReadDemand().latest_call;
      publish(ChannelState::kFailed, Admission::kWaiting);
      runner->hand_off()->sockets().NoteUse();
      publish(ChannelState::kReady, Admission::kOpen);
      return ended > 100 && released > 100;
    }));
  });
  EXPECT_EQ(list->counts().waiting, 0);
}

TEST(Threads, EachOfferedSocketIsTakenByExactlyOneDial) {
  ASSERT_TRUE(internal::StartRuntime().ok());
  const Port port;
  const TcpServer server("127.0.0.1", port.number(), StaySilent);
  internal::Plan plan;
  plan.supplies_sockets = true;
  plan.settings.dead_peer_timeout = Milliseconds(1);  // so that the loop looks at the sockets too
  internal::HandOff hand_off(plan);
  internal::ChannelSockets& sockets = hand_off.sockets();
  std::atomic<int> taken = 0;
  // Descriptors are closed at the end. ThreadSanitizer would report the loop's looking at one that
  // has been closed, which redial does knowingly.
  internal::Mutex mutex;
  std::vector<internal::Fd> grpcs;

  const auto dial_and_call = [&](std::mt19937& /*random*/) {
    thread_local internal::Fd own;
    if (!own) own = internal::Fd(socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0));
    if (hand_off.Mutate(own.get(), internal::HasEarlyGoaway)) {
      const internal::MutexLock lock(mutex);
      grpcs.push_back(std::move(own));
      ++taken;
    }
    int64_t first = internal::ChannelSockets::kNoSocket;
    sockets.NoteAnswer(sockets.latest());
    sockets.NoteWrite(first);
    sockets.NoteCutCall();
    sockets.FindLoss(first, internal::BreakText::kTimeout, /*channel_is_ready=*/true);
    sockets.LatestEnding();
  };
  constexpr int kOffers = 40;
  RunBeside(dial_and_call, [&] {
    for (int offer = 1; offer <= kOffers; ++offer) {
      internal::TcpDial dial(*internal::Address::FromIp("127.0.0.1", port.number()), false);
      ASSERT_TRUE(Eventually([&] { return dial.Poll() == 0; }));
      hand_off.Offer(dial.fd(), dial.address());
      EXPECT_TRUE(Eventually([&] { return taken >= offer; }));
      EXPECT_FALSE(hand_off.IsOnOffer());
      offer % 2 == 0 ? sockets.NoteUse() : sockets.NoteFailure();
      hand_off.Withdraw();
    }
  });
  EXPECT_EQ(taken, kOffers);
  EXPECT_EQ(sockets.latest(), kOffers);
  const StalledLoop stalled;
  grpcs.clear();
}

}  // namespace
}  // namespace redial::test
