#include "log/event_log.h"

#include <array>

#include <spdlog/logger.h>
#include <spdlog/sinks/stdout_sinks.h>

#include "log/format.h"
#include "runtime/process.h"
#include "runtime/workers.h"

namespace redial::internal {
namespace {

// Behind a sink that is stuck, the oldest events are dropped.
constexpr size_t kLongestQueue = 1000;

// Not in spdlog's registry, and never destroyed.
spdlog::logger& StandardError() {
  static auto* const kLogger = [] {
    auto* logger = new spdlog::logger("redial", std::make_shared<spdlog::sinks::stderr_sink_mt>());
    logger->set_pattern("%v");
    return logger;
  }();
  return *kLogger;
}

// The user's code must not take the worker down.
template <typename Function>
void Contain(Function function) {
  try {
    function();
  } catch (...) {
    return;
  }
}

}  // namespace

EventLog::EventLog(Log log, Callback callback) : log_(std::move(log)) {
  if (callback) callback_ = std::make_shared<Callback>(std::move(callback));
}

void EventLog::Emit(Event event, std::function<std::string()> find_warning) {
  const std::lock_guard lock(mutex_);
  if (log_.format == Log::Format::kOff && !callback_) return;
  if (queue_.size() == kLongestQueue) queue_.pop_front();
  queue_.push_back({std::move(event), std::move(find_warning)});
  if (std::exchange(delivering_, true)) return;
  Workers::ForEvents().Run([self = shared_from_this()] { self->DeliverNext(); });
}

void EventLog::Finish() {
  std::shared_ptr<const Callback> callback;  // destroyed after the lock is released
  std::unique_lock lock(mutex_);
  if (!OnOwnThread()) {
    const absl::Duration limit = absl::Milliseconds(callback_ || log_.logger ? 1000 : 100);
    WaitFor(idle_, lock, limit, [this] { return !delivering_; });
  }
  callback.swap(callback_);
}

void EventLog::DeliverNext() {
  std::unique_lock lock(mutex_);
  Item item = std::move(queue_.front());
  queue_.pop_front();
  lock.unlock();

  Event& event = item.event;
  if (item.find_warning) event.warning = item.find_warning();
  if (!event.warning.empty()) event.level = Event::Level::kWarning;
  if (!Exiting()) Contain([&] { Write(event); });

  lock.lock();
  std::shared_ptr<const Callback> callback = callback_;
  lock.unlock();
  if (callback && !Exiting()) Contain([&] { (*callback)(event); });
  callback.reset();

  lock.lock();
  delivering_ = !queue_.empty();
  if (!delivering_) return idle_.notify_all();
  Workers::ForEvents().Run([self = shared_from_this()] { self->DeliverNext(); });
}

void EventLog::Write(const Event& event) const {
  constexpr std::array kLevels = {spdlog::level::debug, spdlog::level::info, spdlog::level::warn,
                                  spdlog::level::err};
  if (log_.format == Log::Format::kOff) return;
  const spdlog::level::level_enum level = kLevels[static_cast<size_t>(event.level)];
  spdlog::logger& logger = log_.logger ? *log_.logger : StandardError();
  if (!logger.should_log(level)) return;
  const std::string line =
      log_.format == Log::Format::kJson
          ? FormatJson(event, log_.labels)
          : (log_.logger ? "" : FormatPrefix(event)) + FormatText(event, log_.labels);
  logger.log(level, spdlog::string_view_t(line));
}

}  // namespace redial::internal
