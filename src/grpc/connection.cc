#include "redial/connection.h"

#include "grpc/open.h"
#include "redial/group.h"
#include "redial/redial.h"
#include "runtime/process.h"
#include "supervisor/waits.h"

namespace redial {
namespace {

internal::States PublishedOf(const std::vector<internal::ConnectionState*>& states) {
  internal::States published;
  for (const internal::ConnectionState* state : states) published.push_back(&state->published());
  return published;
}

}  // namespace

absl::StatusOr<Connection> Connection::Open(std::string_view target, const Options& options) {
  const auto opened = internal::Open({std::string(target)}, options);
  if (!opened.ok()) return opened.status();
  return Connection(opened->front().channel, opened->front().state);
}

std::optional<Connection> Connection::Of(const std::shared_ptr<grpc::ChannelInterface>& channel) {
  std::shared_ptr<internal::ConnectionState> state = internal::StateOfChannel(channel);
  if (!state) return std::nullopt;
  return Connection(std::static_pointer_cast<grpc::Channel>(channel), std::move(state));
}

std::vector<Connection> Connections() {
  std::vector<Connection> open;
  for (const std::shared_ptr<grpc::Channel>& channel : internal::AllChannels()) {
    std::shared_ptr<internal::ConnectionState> state = internal::StateOfChannel(channel);
    if (state && state->is_open()) open.push_back({channel, std::move(state)});
  }
  return open;
}

std::string PrometheusText() { return internal::Forked() ? "" : internal::MetricsText(); }

absl::Status Connection::Wait(absl::Duration limit) const {
  return internal::WaitForOne(state_->published(), limit, /*since_open=*/false);
}

Connection::State Connection::state() const {
  const internal::Report report = state_->published().report();
  if (report.stopped)
    return report.stopped == StopReason::kClosed ? State::kClosed : State::kGaveUp;
  if (report.ready) return State::kReady;
  return report.times_ready > 0 ? State::kReconnecting : State::kConnecting;
}

Diagnosis Connection::diagnosis() const { return state_->diagnosis(); }

Connection::Counters Connection::counters() const { return state_->counters(); }

std::optional<Recipe> Connection::recipe() const { return state_->maker()->MakeRecipe(); }

void Connection::Close() const { state_->Close(); }

absl::StatusOr<Group> Group::Open(const std::vector<std::string>& targets, const Options& options) {
  const auto opened = internal::Open(targets, options);
  if (!opened.ok()) return opened.status();
  std::vector<Connection> connections;
  for (const internal::Opened& one : *opened) connections.push_back({one.channel, one.state});
  return Group(std::move(connections));
}

absl::Status Group::WaitAll(absl::Duration limit) const {
  return internal::WaitForAll(PublishedOf(states()), limit, /*since_open=*/false);
}

absl::StatusOr<size_t> Group::WaitAny(absl::Duration limit) const {
  return internal::WaitForAny(PublishedOf(states()), limit);
}

void Group::Close() const { internal::CloseAll(states()); }

std::vector<internal::ConnectionState*> Group::states() const {
  std::vector<internal::ConnectionState*> states;
  for (const Connection& connection : connections_) states.push_back(connection.state_.get());
  return states;
}

}  // namespace redial
