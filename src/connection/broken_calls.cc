#include "connection/broken_calls.h"

#include <absl/strings/str_cat.h>
#include <absl/time/clock.h>

#include "connection/held_call.h"
#include "diagnosis/finding.h"

namespace redial::internal {
namespace {

using absl::StrCat;

// gRPC can fail a call a moment before it reports the connection's end.
constexpr absl::Duration kWaitForLoss = absl::Milliseconds(50);
// A call that found no connection deserves the reason, which the first attempt will give.
constexpr absl::Duration kWaitForCause = absl::Seconds(1);

bool MentionsSteering(const std::string& text) {
  return Mentions(text, {kSteeringDomain, kParkingAddress});
}

bool FoundNoConnection(const std::string& text) {
  return MentionsSteering(text) ||
         Mentions(text, {"failed to connect to all addresses", "all backends failing",
                         "dns resolution failed", "errors resolving", "empty address list"});
}

bool TimedOut(const std::string& text) {
  return Mentions(
      text, {"keepalive watchdog", "keepalive timeout", "ping timeout", "connection timed out"});
}

// What happened to a call that was under way. `details` has more of gRPC's words than `text`.
std::string DescribeBreak(const Plan& plan, const std::string& text, const std::string& details) {
  if (Mentions(text + details, {"too many pings"})) {
    return "closed_by_peer: The server closed the connection because it objects to this client's "
           "keepalive pings. "
           "Lengthen keepalive.interval and turn while_idle off, or have the server permit them.";
  }
  if (TimedOut(text)) {
    return "timed_out: The connection went silent while this call was under way. The call may have "
           "reached the server.";
  }
  const std::optional<Keepalive>& keepalive = plan.options.keepalive;
  const bool pings_eagerly =
      keepalive && (keepalive->while_idle || keepalive->interval < Keepalive{}.interval);
  return StrCat(
      "closed_by_peer: The connection broke while this call was under way, so the call may have "
      "reached the server.",
      pings_eagerly ? " If the server did not stop, it may object to keepalive pings this frequent."
                    : "");
}

void Rewrite(const Link& link, int64_t disconnections, const std::string& details,
             grpc::Status& status) {
  const Report report = link.state().report();
  const std::string text = status.error_message();
  const std::string& target = link.plan().target.text;
  if (report.disconnections == disconnections && !report.failure && !report.stopped &&
      !MentionsSteering(text))
    return;
  const std::string now = report.failure ? DescribeForCall(link.state().ToFailure(report)) : "";
  std::string message;
  if (!FoundNoConnection(text)) {
    message = StrCat(text, " (", target, ": ", DescribeBreak(link.plan(), text, details), ")");
  } else if (report.failure) {
    message = MentionsSteering(text) ? now : StrCat(now, " gRPC says: ", link.plan().Scrub(text));
  } else {
    message =
        target +
        ": closed_by_peer: The connection broke just as this call began. Make the call again.";
  }
  status = {status.error_code(), message, status.error_details()};
}

}  // namespace

bool MayBeConnectionFailure(const grpc::Status& status) {
  if (status.ok()) return false;
  const std::string text = status.error_message();
  if (MentionsSteering(text)) return true;
  if (status.error_code() == grpc::StatusCode::CANCELLED ||
      status.error_code() == grpc::StatusCode::DEADLINE_EXCEEDED)
    return false;
  return FoundNoConnection(text) || MentionsHangUp(text) || TimedOut(text) ||
         Mentions(text, {"recvmsg", "sendmsg", "stream removed", "too many pings",
                         "cancelling all calls", "endpoint", "unwrap failed"});
}

void ExplainBrokenCall(const std::shared_ptr<Link>& link, int64_t disconnections,
                       const grpc::ClientContext& context, grpc::Status& status, Task done) {
  const bool needs_cause = FoundNoConnection(status.error_message());
  const absl::Duration left = absl::FromChrono(context.deadline()) - absl::Now();
  const absl::Duration limit =
      needs_cause ? std::clamp(left, kWaitForLoss, kWaitForCause) : kWaitForLoss;
  Task rewrite = [link, disconnections, details = context.debug_error_string(), &status,
                  done = std::move(done)] {
    Rewrite(*link, disconnections, details, status);
    done();
  };
  link->AwaitLoss({NextTicket(), Now() + limit, std::move(rewrite)}, disconnections, needs_cause);
}

}  // namespace redial::internal
