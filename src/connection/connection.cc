#include "redial/connection.h"

#include "channel/arguments.h"
#include "connection/open.h"
#include "connection/waits.h"
#include "redial/group.h"

namespace redial {
namespace {

internal::States StatesOf(const std::vector<internal::Link*>& links) {
  internal::States states;
  for (const internal::Link* link : links) states.push_back(&link->state());
  return states;
}

}  // namespace

absl::StatusOr<Connection> Connection::Open(std::string_view target, const Options& options) {
  const auto opened = internal::Open({std::string(target)}, options);
  if (!opened.ok()) return opened.status();
  return Connection(opened->front().channel, opened->front().link);
}

absl::Status Connection::Wait(absl::Duration limit) const {
  return internal::WaitForOne(link_->state(), limit, /*since_open=*/false);
}

Connection::State Connection::state() const {
  const internal::Report report = link_->state().report();
  if (report.stopped)
    return report.stopped == StopReason::kClosed ? State::kClosed : State::kGaveUp;
  if (report.ready) return State::kReady;
  return report.times_ready > 0 ? State::kReconnecting : State::kConnecting;
}

Diagnosis Connection::diagnosis() const { return link_->diagnosis(); }

Connection::Counters Connection::counters() const { return link_->counters(); }

std::optional<Recipe> Connection::recipe() const { return internal::MakeRecipe(link_->plan()); }

void Connection::Close() const { link_->Close(); }

absl::StatusOr<Group> Group::Open(const std::vector<std::string>& targets, const Options& options) {
  const auto opened = internal::Open(targets, options);
  if (!opened.ok()) return opened.status();
  std::vector<Connection> connections;
  for (const internal::Opened& one : *opened) connections.push_back({one.channel, one.link});
  return Group(std::move(connections));
}

absl::Status Group::WaitAll(absl::Duration limit) const {
  return internal::WaitForAll(StatesOf(links()), limit, /*since_open=*/false);
}

absl::StatusOr<size_t> Group::WaitAny(absl::Duration limit) const {
  return internal::WaitForAny(StatesOf(links()), limit);
}

void Group::Close() const { internal::CloseAll(links()); }

std::vector<internal::Link*> Group::links() const {
  std::vector<internal::Link*> links;
  for (const Connection& connection : connections_) links.push_back(connection.link_.get());
  return links;
}

}  // namespace redial
