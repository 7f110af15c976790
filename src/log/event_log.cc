#include "log/event_log.h"

#include <array>
#include <cerrno>
#include <map>
#include <set>

#include <spdlog/logger.h>

#include "log/format.h"

namespace redial::internal {
namespace {

// Limits on the events queued behind a callback or a log sink that is stuck. Beyond these, the
// oldest events are dropped.
constexpr size_t kMostQueuedCalls = 1000;
constexpr size_t kMostQueuedLines = 100000;
constexpr absl::Duration kWaitForUsersCode = absl::Seconds(1);
constexpr absl::Duration kWaitForStandardError = absl::Milliseconds(100);

// Returns the queue shared by all connections that write to `logger`, so that a stuck sink ties up
// only one thread.
std::shared_ptr<SerialQueue> QueueFor(const spdlog::logger* logger) {
  static Mutex mutex;
  static auto* const kQueues = new std::map<const spdlog::logger*, std::weak_ptr<SerialQueue>>;
  const MutexLock lock(mutex);
  if (std::shared_ptr<SerialQueue> queue = (*kQueues)[logger].lock()) return queue;
  std::shared_ptr<SerialQueue> queue(new SerialQueue(kMostQueuedLines),
                                     [logger](SerialQueue* unused) {
                                       delete unused;
                                       const MutexLock leaving(mutex);
                                       if ((*kQueues)[logger].expired()) kQueues->erase(logger);
                                     });
  (*kQueues)[logger] = queue;
  return queue;
}

// Avoids stdio, because a thread stuck on a full pipe would hold the lock that exit() needs.
void WriteToStandardError(const std::string& line) {
  const std::string text = line + "\n";
  for (size_t done = 0; done < text.size();) {
    const ssize_t size = write(STDERR_FILENO, text.data() + done, text.size() - done);
    if (size < 0 && errno != EINTR) return;
    done += std::max<ssize_t>(size, 0);
  }
}

void Write(const Log& log, const Event& event) {
  constexpr std::array kLevels = {spdlog::level::debug, spdlog::level::info, spdlog::level::warn,
                                  spdlog::level::err};
  if (event.level < log.level.value_or(log.logger ? Event::Level::kDebug : Event::Level::kInfo))
    return;
  const std::string line =
      log.format == Log::Format::kJson
          ? FormatJson(event, log.labels)
          : (log.logger ? "" : FormatPrefix(event)) + FormatText(event, log.labels);
  if (!log.logger) return WriteToStandardError(line);
  log.logger->log(kLevels[static_cast<size_t>(event.level)], spdlog::string_view_t(line));
}

// An event that is queued for both the logger and the user's callback. `find_warning` supplies the
// event's `warning` field and may be slow, so it runs at most once, in the first call of Get().
class PendingEvent {
 public:
  PendingEvent(Event event, std::function<std::string()> find_warning)
      : event_(std::move(event)), find_warning_(std::move(find_warning)) {}

  Event Get() {
    const MutexLock lock(mutex_);
    if (find_warning_ && event_.warning.empty()) {
      event_.warning = std::exchange(find_warning_, nullptr)();
      if (!event_.warning.empty()) event_.level = Event::Level::kWarning;
    }
    return event_;
  }

 private:
  Mutex mutex_;
  Event event_ ABSL_GUARDED_BY(mutex_);
  std::function<std::string()> find_warning_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace

EventLog::EventLog(const Log& log, Callback callback) : log_(std::make_shared<const Log>(log)) {
  if (log.format != Log::Format::kOff) lines_ = QueueFor(log.logger.get());
  if (!callback) return;
  callback_ = std::make_shared<Callback>(std::move(callback));
  calls_ = std::make_shared<SerialQueue>(kMostQueuedCalls);
}

void EventLog::Emit(Event event, std::function<std::string()> find_warning) {
  const auto pending = std::make_shared<PendingEvent>(std::move(event), std::move(find_warning));
  if (lines_) lines_->Add([log = log_, pending] { Write(*log, pending->Get()); });
  const MutexLock lock(mutex_);
  if (!callback_) return;
  calls_->Add([callback = std::weak_ptr(callback_), signals = signals_, pending] {
    const Event ready = pending->Get();
    if (const auto open = callback.lock()) signals.Run([&] { (*open)(ready); });
  });
}

void EventLog::WarnOnce(const std::string& warning) const { internal::WarnOnce(*log_, warning); }

void EventLog::Close(Time began) {
  if (lines_) lines_->Flush(began + (log_->logger ? kWaitForUsersCode : kWaitForStandardError));
  if (!calls_) return;
  calls_->Flush(began + kWaitForUsersCode);
  // Declared before the lock, so that `callback` is destroyed after the lock is released.
  std::shared_ptr<const Callback> callback;
  {
    const MutexLock lock(mutex_);
    callback.swap(callback_);
  }
  calls_->Close();
}

void WarnOnce(const Log& log, const std::string& warning) {
  static Mutex mutex;
  static auto* const kWritten = new std::set<std::string>;
  const MutexLock lock(mutex);
  if (log.format == Log::Format::kOff || log.level > Event::Level::kWarning ||
      !kWritten->insert(warning).second)
    return;
  const bool json = log.format == Log::Format::kJson;
  QueueFor(log.logger.get())->Add([logger = log.logger, json, warning] {
    if (!logger) return WriteToStandardError(FormatWarning(warning, json));
    const std::string line = json ? FormatWarning(warning, json) : warning;
    logger->log(spdlog::level::warn, spdlog::string_view_t(line));
  });
}

}  // namespace redial::internal
