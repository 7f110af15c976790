#include "grpc/compat/queue.h"

#include <absl/cleanup/cleanup.h>
#include <absl/strings/str_split.h>
#include <grpcpp/grpcpp.h>

#include "runtime/process.h"
#include "runtime/workers.h"

namespace redial::internal {
namespace {

// From this release (1.68) on, gRPC reads its sockets on threads of its own.
constexpr int kFirstReleaseWithOwnPoller = 1068;
// An older gRPC reads an idle connection only while the completion queue is polled. So poll this
// often even when no completion is due, to notice a GOAWAY. (An ordinary channel takes up to 5 s to
// notice a GOAWAY.)
constexpr absl::Duration kLookInEvery = absl::Milliseconds(100);
constexpr absl::Duration kLookInFor = absl::Milliseconds(1);
constexpr absl::Duration kReadAfterNewsFor = absl::Milliseconds(20);
// A server on the same machine finishes its handshake within about this time.
constexpr absl::Duration kCallerReadsFor = absl::Milliseconds(1);

// Owns the completion queue, and passes its completions to the event loop. It is never destroyed,
// which also keeps gRPC from shutting down while the loop is using it.
class QueueReader {
 public:
  static QueueReader& Get() {
    static auto* const kReader = new QueueReader;
    return *kReader;
  }

  [[noreturn]] void Run() {
    const bool stands_aside = GrpcRelease() < kFirstReleaseWithOwnPoller;
    for (;;) ReadOne(stands_aside ? AwaitTurn() : absl::InfiniteDuration());
  }

  void ReadWhileConnecting(grpc::Channel& channel, const Task& start) {
    if (!TakeTurnForCaller()) return start();
    const absl::Cleanup end_turn = [this] { EndTurnOfCaller(); };
    start();
    const Time deadline = Now() + kCallerReadsFor;
    while (channel.GetState(/*try_to_connect=*/false) != GRPC_CHANNEL_READY && Now() < deadline)
      ReadOne(deadline - Now());
  }

  void* Tag(Task task, bool urgent) {
    const MutexLock lock(mutex_);
    if (urgent && urgent_++ == 0 && reader_ == Reader::kNobody) wanted_.Signal();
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

  enum class Reader { kNobody, kQueueThread, kCaller };

  // Waits up to `limit` for a completion, and passes it to the event loop.
  void ReadOne(absl::Duration limit) {
    const gpr_timespec deadline =
        limit == absl::InfiniteDuration()
            ? gpr_inf_future(GPR_CLOCK_MONOTONIC)
            : gpr_time_from_micros(absl::ToInt64Microseconds(limit), GPR_TIMESPAN);
    void* tag = nullptr;
    bool ok = false;
    if (queue.AsyncNext(&tag, &ok, deadline) == grpc::CompletionQueue::GOT_EVENT)
      Dispatch(Take(tag));
  }

  // Returns how much longer the queue should be polled. Zero or less means that it should not be.
  absl::Duration TimeToRead() const ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
    return urgent_ > 0 ? absl::InfiniteDuration() : read_until_ - Now();
  }

  // Blocks until the queue thread should poll the queue, and returns for how long.
  absl::Duration AwaitTurn() {
    const MutexLock lock(mutex_);
    reader_ = Reader::kNobody;
    for (;;) {
      const absl::Duration left = TimeToRead();
      if (left > absl::ZeroDuration() && reader_ == Reader::kNobody) {
        reader_ = Reader::kQueueThread;
        return left;
      }
      if (!wanted_.WaitUntil(mutex_, read_until_ + kLookInEvery)) read_until_ = Now() + kLookInFor;
    }
  }

  // Makes the calling thread the queue's reader. Returns false if it has a reader already.
  bool TakeTurnForCaller() {
    const MutexLock lock(mutex_);
    if (reader_ != Reader::kNobody) return false;
    reader_ = Reader::kCaller;
    return true;
  }

  void EndTurnOfCaller() {
    const MutexLock lock(mutex_);
    reader_ = Reader::kNobody;
    if (TimeToRead() > absl::ZeroDuration()) wanted_.Signal();
  }

  Task Take(void* tag) {
    const MutexLock lock(mutex_);
    const std::unique_ptr<Completion> completion(static_cast<Completion*>(tag));
    // Decide how long to go on polling the queue. A completion is "urgent" if it was expected soon.
    if (completion->urgent) {
      // Usually a channel has just connected, and calls will follow. Do not extend the polling.
      // Before gRPC 1.68, this thread would read the calls' replies and have to wake each caller,
      // which is slower than letting the callers read their own.
      --urgent_;
      read_until_ = std::max(read_until_, Now());
    } else if (reader_ == Reader::kQueueThread) {
      // A long wait has ended, such as a watch on a READY channel. Usually a connection has broken
      // and more completions will follow, so poll a little longer. This is skipped for a caller of
      // ReadWhileConnecting(), which would wake the queue thread just as its first call began.
      read_until_ = std::max(read_until_, Now() + kLookInFor);
    }
    return std::move(completion->task);
  }

  Mutex mutex_;
  CondVar wanted_;
  // The thread that may poll the queue now. From gRPC 1.68 on, it is always the queue thread.
  Reader reader_ ABSL_GUARDED_BY(mutex_) = Reader::kQueueThread;
  // The number of outstanding completions that must be delivered promptly: those that were tagged
  // with `urgent` set, because someone is waiting for them.
  int64_t urgent_ ABSL_GUARDED_BY(mutex_) = 0;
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

void ReadWhileConnecting(grpc::Channel& channel, const Task& start) {
  QueueReader::Get().ReadWhileConnecting(channel, start);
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
