#include "runtime/grpc_queue.h"

#include <atomic>
#include <memory>

#include <grpcpp/alarm.h>
#include <grpcpp/channel.h>
#include <grpcpp/completion_queue.h>

#include "runtime/loop.h"
#include "runtime/process.h"

namespace redial::internal {
namespace {

using Clock = std::chrono::steady_clock;
// From here on, gRPC reads its sockets on threads of its own.
constexpr int kFirstReleaseWithOwnPoller = 1072;
constexpr auto kAsideFor = std::chrono::seconds(2);  // after the latest call began
constexpr auto kLookInEvery = std::chrono::milliseconds(5);
constexpr auto kBackToBack = std::chrono::microseconds(500);

struct Completion {
  Task task;
  bool urgent;
};

// Never destroyed, which also keeps gRPC from shutting down under the loop.
class Watcher {
 public:
  static Watcher& Get() {
    static auto* const kWatcher = new Watcher;
    return *kWatcher;
  }

  [[noreturn]] void Run() {
    for (;;) {
      attentive_ = true;
      if (StaysAside()) {
        attentive_ = false;
        StandAside();
        Poll(Dispatch);
      } else if (void* tag = Next(gpr_inf_future(GPR_CLOCK_MONOTONIC))) {
        Dispatch(Take(tag));
      }
    }
  }

  void* Tag(Task task, bool urgent) {
    const std::lock_guard lock(mutex_);
    if (urgent && urgent_++ == 0) wanted_.notify_one();
    return new Completion{std::move(task), urgent};
  }

  void BeforeCall() {
    const Clock::time_point now = Clock::now();
    const bool back_to_back = now - last_call_.exchange(now) < kBackToBack;
    if (!attentive_) {
      if (back_to_back) return;  // the previous call has only just polled
      // A poll handles one socket event, and the first may be left over from the previous call.
      Poll(Post);
      Poll(Post);
    } else if (urgent_ == 0) {
      CompleteNow([] {}, /*urgent=*/false);  // wakes the thread
    }
  }

  void CompleteNow(Task task, bool urgent) {
    const auto alarm = std::make_shared<grpc::Alarm>();
    alarm->Set(&queue, gpr_inf_past(GPR_CLOCK_MONOTONIC),
               Tag([alarm, task = std::move(task)] { task(); }, urgent));
  }

  grpc::CompletionQueue queue;

 private:
  bool StaysAside() const { return urgent_ == 0 && Clock::now() < last_call_.load() + kAsideFor; }

  void StandAside() {
    std::unique_lock lock(mutex_);
    wanted_.wait_for(lock, kLookInEvery, [this] { return urgent_ > 0; });
  }

  // Lets gRPC read what has already arrived.
  void Poll(void (*run)(Task)) {
    while (void* tag = Next(gpr_inf_past(GPR_CLOCK_MONOTONIC))) run(Take(tag));
  }

  void* Next(gpr_timespec deadline) {
    void* tag = nullptr;
    bool ok = false;
    return queue.AsyncNext(&tag, &ok, deadline) == grpc::CompletionQueue::GOT_EVENT ? tag : nullptr;
  }

  Task Take(void* tag) {
    const std::lock_guard lock(mutex_);
    const std::unique_ptr<Completion> completion(static_cast<Completion*>(tag));
    if (completion->urgent) --urgent_;
    return std::move(completion->task);
  }

  std::mutex mutex_;
  std::condition_variable wanted_;
  std::atomic<int64_t> urgent_ = 0;  // completions that someone is waiting for
  std::atomic<bool> attentive_ = true;
  std::atomic<Clock::time_point> last_call_{Clock::now() - kAsideFor};
};

}  // namespace

bool StartGrpcQueue() {
  static bool started = false;
  if (!started)
    started = StartThread("redial-grpc", [&watcher = Watcher::Get()] { watcher.Run(); });
  return started;
}

grpc::CompletionQueue* GrpcQueue() { return &Watcher::Get().queue; }

void* Tag(Task task) { return Watcher::Get().Tag(std::move(task), /*urgent=*/true); }

void* BackgroundTag(Task task) { return Watcher::Get().Tag(std::move(task), /*urgent=*/false); }

void WatchChannel(grpc::Channel& channel, grpc_connectivity_state state, Task task) {
  channel.NotifyOnStateChange(state, gpr_inf_future(GPR_CLOCK_MONOTONIC), GrpcQueue(),
                              Watcher::Get().Tag(std::move(task), state != GRPC_CHANNEL_READY));
}

void AfterCompletions(Task task) { Watcher::Get().CompleteNow(std::move(task), /*urgent=*/true); }

void BeforeCall() {
  if (GrpcRelease() < kFirstReleaseWithOwnPoller) Watcher::Get().BeforeCall();
}

}  // namespace redial::internal
