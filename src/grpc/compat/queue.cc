#include "grpc/compat/queue.h"

#include <absl/strings/str_split.h>
#include <grpcpp/grpcpp.h>

#include "runtime/process.h"
#include "runtime/workers.h"

namespace redial::internal {
namespace {

// From here on, gRPC reads its sockets on threads of its own.
constexpr int kFirstReleaseWithOwnPoller = 1068;
// For a GOAWAY on an idle connection. A plain channel takes up to 5 s to read one.
constexpr absl::Duration kLookInEvery = absl::Milliseconds(100);
constexpr absl::Duration kLookInFor = absl::Milliseconds(1);
constexpr absl::Duration kReadAfterNewsFor = absl::Milliseconds(20);

// Never destroyed, which also keeps gRPC from shutting down under the loop.
class QueueReader {
 public:
  static QueueReader& Get() {
    static auto* const kReader = new QueueReader;
    return *kReader;
  }

  [[noreturn]] void Run() {
    const bool stands_aside = GrpcRelease() < kFirstReleaseWithOwnPoller;
    for (;;) {
      const absl::Duration limit = stands_aside ? AwaitTurn() : absl::InfiniteDuration();
      const gpr_timespec deadline =
          limit == absl::InfiniteDuration()
              ? gpr_inf_future(GPR_CLOCK_MONOTONIC)
              : gpr_time_from_micros(absl::ToInt64Microseconds(limit), GPR_TIMESPAN);
      void* tag = nullptr;
      bool ok = false;
      if (queue.AsyncNext(&tag, &ok, deadline) == grpc::CompletionQueue::GOT_EVENT)
        Dispatch(Take(tag));
    }
  }

  void* Tag(Task task, bool urgent) {
    const MutexLock lock(mutex_);
    if (urgent && urgent_++ == 0) wanted_.Signal();
    return new Completion{std::move(task), urgent};
  }

  void ReadNow() {
    const MutexLock lock(mutex_);
    read_until_ = Now() + kReadAfterNewsFor;
    wanted_.Signal();
  }

  grpc::CompletionQueue queue;

 private:
  struct Completion {
    Task task;
    bool urgent;
  };

  // Gives the time for which to read.
  absl::Duration AwaitTurn() {
    const MutexLock lock(mutex_);
    for (const Time look_in_at = read_until_ + kLookInEvery; urgent_ == 0;) {
      if (const absl::Duration left = read_until_ - Now(); left > absl::ZeroDuration()) return left;
      if (!wanted_.WaitUntil(mutex_, look_in_at)) read_until_ = Now() + kLookInFor;
    }
    return absl::InfiniteDuration();
  }

  Task Take(void* tag) {
    const MutexLock lock(mutex_);
    const std::unique_ptr<Completion> completion(static_cast<Completion*>(tag));
    // After a break, more completions are likely to follow. After a connection, calls are.
    if (completion->urgent) {
      --urgent_;
      read_until_ = std::max(read_until_, Now());
    } else {
      read_until_ = std::max(read_until_, Now() + kLookInFor);
    }
    return std::move(completion->task);
  }

  Mutex mutex_;
  CondVar wanted_;
  int64_t urgent_ ABSL_GUARDED_BY(mutex_) = 0;  // completions that someone is waiting for
  Time read_until_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace

absl::Status StartGrpcQueue() {
  if (absl::Status status = StartRuntime(); !status.ok()) return status;
  static Mutex mutex;
  static bool started = false;
  const MutexLock lock(mutex);
  if (!started)
    started = StartThread("redial-grpc", [&reader = QueueReader::Get()] { reader.Run(); });
  return started ? absl::OkStatus() : NoThreadError();
}

int GrpcRelease() {
  static const int kRelease = [] {
    const std::vector<std::string> parts = absl::StrSplit(grpc::Version(), '.');
    return 1000 * std::stoi(parts.at(0)) + std::stoi(parts.at(1));
  }();
  return kRelease;
}

grpc::CompletionQueue* GrpcQueue() { return &QueueReader::Get().queue; }

void* Tag(Task task) { return QueueReader::Get().Tag(std::move(task), /*urgent=*/true); }

void* BackgroundTag(Task task) { return QueueReader::Get().Tag(std::move(task), /*urgent=*/false); }

void WatchChannel(grpc::Channel& channel, grpc_connectivity_state state, Task task) {
  channel.NotifyOnStateChange(state, gpr_inf_future(GPR_CLOCK_MONOTONIC), GrpcQueue(),
                              QueueReader::Get().Tag(std::move(task), state != GRPC_CHANNEL_READY));
}

void ReadSocketsNow() { QueueReader::Get().ReadNow(); }

void Retire(std::shared_ptr<grpc::Channel> channel) {
  grpc::Channel& watched = *channel;
  Task drop = [channel = std::move(channel)]() mutable {
    Workers::ForCalls().Run([channel = std::move(channel)] {});
  };
  if (watched.GetState(/*try_to_connect=*/false) != GRPC_CHANNEL_CONNECTING) return drop();
  WatchChannel(watched, GRPC_CHANNEL_CONNECTING, std::move(drop));
}

}  // namespace redial::internal
