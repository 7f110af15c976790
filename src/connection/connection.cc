#include "redial/connection.h"

#include "connection/open.h"
#include "options/arguments.h"
#include "runtime/process.h"

namespace redial {

absl::StatusOr<Connection> Connection::Open(std::string_view target, const Options& options) {
  auto plan = internal::Prepare(target, options);
  if (!plan.ok()) return plan.status();
  auto made = internal::Assemble(*plan, options, internal::Now());
  if (!made.ok()) return made.status();
  made->supervisor->Start(made->channel);
  return Connection(std::move(made->channel), std::move(made->supervisor));
}

absl::Status Connection::Wait(absl::Duration limit) const {
  return internal::Forked() ? internal::ForkedError() : supervisor_->board().Wait(limit);
}

Connection::State Connection::state() const { return supervisor_->board().state(); }

Diagnosis Connection::diagnosis() const { return supervisor_->diagnosis(); }

Connection::Counters Connection::counters() const { return supervisor_->board().counters(); }

std::optional<Recipe> Connection::recipe() const {
  return internal::MakeRecipe(supervisor_->plan());
}

void Connection::Close() const { supervisor_->Close(); }

}  // namespace redial
