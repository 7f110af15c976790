#include "probe/probe_queue.h"

#include <list>

namespace redial::internal {
namespace {

constexpr int kMostProbesAtOnce = 256;

class QueuedProbe : public Observer {
 public:
  explicit QueuedProbe(std::function<std::unique_ptr<Observer>()> start)
      : start_(std::move(start)), place_(Queue().insert(Queue().end(), this)) {
    StartWhatFits();
  }
  QueuedProbe(const QueuedProbe&) = delete;
  QueuedProbe& operator=(const QueuedProbe&) = delete;
  ~QueuedProbe() override {
    if (!probe_) {
      Queue().erase(place_);
      return;
    }
    probe_.reset();
    --running;
    StartWhatFits();
  }

  Observation SeenSoFar() const override { return probe_ ? probe_->SeenSoFar() : Observation{}; }

 private:
  static std::list<QueuedProbe*>& Queue() {
    static auto* const kQueue = new std::list<QueuedProbe*>;
    return *kQueue;
  }

  static void StartWhatFits() {
    for (; running < kMostProbesAtOnce && !Queue().empty(); ++running) {
      QueuedProbe* next = Queue().front();
      Queue().pop_front();
      next->probe_ = next->start_();
    }
  }

  static inline int running = 0;
  const std::function<std::unique_ptr<Observer>()> start_;
  const std::list<QueuedProbe*>::iterator place_;
  std::unique_ptr<Observer> probe_;
};

}  // namespace

std::unique_ptr<Observer> QueueProbe(std::shared_ptr<const ProbeTools> tools, ProbeOrder order,
                                     std::function<void(Observation)> on_done) {
  return std::make_unique<QueuedProbe>(
      [tools = std::move(tools), order = std::move(order), on_done = std::move(on_done)] {
        return StartProbe(tools, order, on_done);
      });
}

}  // namespace redial::internal
