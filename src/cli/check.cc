#include <atomic>
#include <system_error>
#include <thread>

#include "cli/subcommands.h"

namespace redial::command {
namespace {

constexpr size_t kMostChecksAtOnce = 32;

}  // namespace

absl::StatusOr<std::vector<Result>> CheckAll(const std::vector<std::string>& targets,
                                             const Options& options) {
  std::vector<absl::StatusOr<Diagnosis>> diagnoses(targets.size());
  std::atomic<size_t> next = 0;
  const auto work = [&] {
    for (size_t i = next++; i < targets.size(); i = next++)
      diagnoses[i] = Check(targets[i], options);
  };
  // Opening an empty group makes the library start its own threads now, before the helper threads
  // can use up the process's thread limit.
  if (const absl::Status status = Group::Open({}).status(); !status.ok()) return status;
  std::vector<std::thread> helpers;
  try {
    while (helpers.size() + 1 < std::min(targets.size(), kMostChecksAtOnce))
      helpers.emplace_back(work);
  } catch (const std::system_error&) {
    // The threads that did start share the work.
  }
  work();
  for (std::thread& helper : helpers) helper.join();

  std::vector<Result> results;
  for (size_t i = 0; i < targets.size(); ++i) {
    absl::StatusOr<Diagnosis>& diagnosis = diagnoses[i];
    // This check may have run out of resources only because the helper threads had used up the
    // process's thread limit. They have ended now, so check again.
    if (!helpers.empty() && diagnosis.ok() && diagnosis->cause == Cause::kOutOfResources)
      diagnosis = Check(targets[i], options);
    if (!diagnosis.ok()) return diagnosis.status();
    results.push_back({!diagnosis->cause, *diagnosis, nullptr});
  }
  return results;
}

}  // namespace redial::command
