#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>

#include "connection/open.h"
#include "diagnosis/status.h"
#include "redial/redial.h"

namespace redial {
namespace {

using internal::Supervised;

// The first waits of several connections.
class Group {
 public:
  // Nothing is dialled until every target has been accepted.
  absl::Status Open(const std::vector<std::string>& targets, const Options& options) {
    outcomes_->results.resize(targets.size());
    outcomes_->unsettled = targets.size();
    for (size_t i = 0; i < targets.size(); ++i) {
      auto plan = internal::Prepare(targets[i], options);
      if (!plan.ok()) return plan.status();
      auto made = internal::Assemble(
          *plan, options, began_,
          [outcomes = outcomes_, i](const absl::Status& status) { outcomes->Set(i, status); });
      if (!made.ok()) return made.status();
      members_.push_back(*std::move(made));
    }
    for (const Supervised& member : members_) member.supervisor->Start(member.channel);
    return absl::OkStatus();
  }

  // The failures, in order. Once one is beyond cure, the rest get a moment to show their causes.
  std::vector<absl::Status> Wait() {
    Outcomes& outcomes = *outcomes_;
    std::unique_lock lock(outcomes.mutex);
    outcomes.changed.wait(lock, [&] { return outcomes.unsettled == 0 || outcomes.incurable; });
    internal::WaitFor(outcomes.changed, lock, absl::Seconds(1),
                      [&] { return outcomes.unsettled == 0; });
    std::vector<absl::Status> failures;
    for (size_t i = 0; i < members_.size(); ++i) {
      const std::optional<absl::Status>& result = outcomes.results[i];
      if (result && result->ok()) continue;
      failures.push_back(result ? *result
                                : internal::ToStatus(members_[i].supervisor->board().diagnosis()));
    }
    return failures;
  }

  const std::vector<Supervised>& members() const { return members_; }

 private:
  struct Outcomes {
    void Set(size_t index, const absl::Status& status) {
      {
        const std::lock_guard lock(mutex);
        results[index] = status;
        incurable = incurable || absl::IsFailedPrecondition(status);
        if (--unsettled > 0 && !incurable) return;
      }
      changed.notify_all();
    }

    std::mutex mutex;
    std::condition_variable changed;
    std::vector<std::optional<absl::Status>> results;
    size_t unsettled = 0;
    bool incurable = false;
  };

  const internal::Time began_ = internal::Now();
  const std::shared_ptr<Outcomes> outcomes_ = std::make_shared<Outcomes>();
  std::vector<Supervised> members_;
};

}  // namespace

absl::StatusOr<std::shared_ptr<grpc::Channel>> Connect(std::string_view target,
                                                       const Options& options) {
  Group group;
  if (absl::Status status = group.Open({std::string(target)}, options); !status.ok()) return status;
  const std::vector<absl::Status> failures = group.Wait();
  if (!failures.empty()) return failures[0];
  return group.members()[0].channel;
}

absl::StatusOr<std::vector<std::shared_ptr<grpc::Channel>>> ConnectAll(
    const std::vector<std::string>& targets, const Options& options) {
  Group group;
  if (absl::Status status = group.Open(targets, options); !status.ok()) return status;
  const std::vector<absl::Status> failures = group.Wait();
  if (failures.empty()) {
    std::vector<std::shared_ptr<grpc::Channel>> channels;
    for (const Supervised& member : group.members()) channels.push_back(member.channel);
    return channels;
  }
  std::string message = absl::StrCat(failures.size(), " of ", targets.size(), " targets missing:");
  absl::StatusCode code = absl::StatusCode::kUnavailable;
  for (const absl::Status& failure : failures) {
    absl::StrAppend(&message, "\n  ", failure.message());
    if (absl::IsFailedPrecondition(failure)) code = failure.code();
  }
  return absl::Status(code, message);
}

}  // namespace redial
