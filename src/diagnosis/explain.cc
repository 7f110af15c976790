#include "diagnosis/explain.h"

#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>

#include "diagnosis/cause.h"
#include "diagnosis/finding.h"
#include "diagnosis/reply.h"
#include "target/text.h"

namespace redial::internal {
namespace {

using absl::StrCat;

std::string Join(const std::vector<Address>& addresses) {
  return Printable(absl::StrJoin(addresses, ", ", [](std::string* text, const Address& address) {
    *text += address.ToString();
  }));
}

std::string NameOf(const Plan& plan, const AddressObservation& seen) {
  return seen.address && !plan.route.proxy ? seen.address->ToString() : plan.target.text;
}

// The steps that succeeded, up to the one that failed.
std::vector<Step> ListSteps(const Lookup& lookup, const AddressObservation& seen,
                            const std::optional<Finding>& finding) {
  std::vector<Step> steps;
  bool stopped = false;
  const auto add = [&](const char* name, bool ok, const std::string& detail) {
    stopped = stopped || (finding && finding->step == name);
    if (ok && !stopped) steps.push_back({name, true, detail});
  };
  const Handshake& handshake = seen.handshake;
  add("dns", lookup.kind == Lookup::Kind::kFound, seen.address ? seen.address->Host() : "");
  add("connect", seen.connect_error == 0, "open");
  add("proxy", IsOpenTunnel(seen.tunnel), "tunnel open");
  add("tls", handshake.finished && seen.plaintext.kind == Reply::Kind::kNotAsked,
      StrCat("certificate for ", handshake.names, ", issued by \"", handshake.issuer, "\""));
  add("http2",
      seen.plaintext.kind == Reply::Kind::kHttp2 || handshake.inner.kind == Reply::Kind::kHttp2,
      "answered");
  add("grpc", seen.grpc.kind == Verdict::Kind::kConnected, "connected");
  add("health", seen.health.kind == Health::Kind::kServing,
      seen.health.text.empty() ? "serving" : seen.health.text);
  if (finding) steps.push_back({finding->step, false, finding->detail});
  return steps;
}

// Reports every address, and takes the cause from the failing one that got furthest.
Diagnosis ExplainAddresses(const Plan& plan, const Observation& seen) {
  Diagnosis diagnosis;
  diagnosis.target = plan.target.text;
  const auto consider = [&](const Finding& finding) {
    if (diagnosis.cause && Rank(finding.cause) <= Rank(*diagnosis.cause)) return;
    diagnosis.cause = finding.cause;
    diagnosis.hint = finding.hint;
  };
  if (seen.addresses.empty()) {
    const Finding finding = JudgeLookup(plan, seen.lookup);
    consider(finding);
    diagnosis.addresses.push_back(
        {plan.target.text, finding.cause, finding.detail, {{finding.step, false, finding.detail}}});
  }
  for (const AddressObservation& one : seen.addresses) {
    const std::string address = NameOf(plan, one);
    const bool by_name = seen.lookup.kind == Lookup::Kind::kFound && !plan.route.proxy;
    const std::optional<Finding> finding =
        Judge(plan, one, by_name ? StrCat(plan.target.host, " (", address, ")") : address);
    if (finding) consider(*finding);
    if (!finding && diagnosis.address.empty()) diagnosis.address = address;
    diagnosis.addresses.push_back({address, finding ? std::optional(finding->cause) : std::nullopt,
                                   finding ? finding->detail : "works",
                                   ListSteps(seen.lookup, one, finding)});
  }
  if (diagnosis.cause == Cause::kRefused && !seen.open_elsewhere.empty()) {
    diagnosis.cause = Cause::kBoundElsewhere;
    diagnosis.hint = StrCat("Nothing listens on ", FailingAddress(diagnosis),
                            ", but this machine has that port open on ", Join(seen.open_elsewhere),
                            ". Dial that address, or make the server listen on this one too.");
  }
  return diagnosis;
}

}  // namespace

Diagnosis Explain(const Plan& plan, const Observation& seen) {
  Diagnosis diagnosis = ExplainAddresses(plan, seen);
  if (!diagnosis.address.empty()) {
    diagnosis.cause.reset();
    diagnosis.hint.clear();
  }
  return diagnosis;
}

Diagnosis ExplainFailure(const Plan& plan, const Observation& seen) {
  Diagnosis diagnosis = ExplainAddresses(plan, seen);
  const std::string working = std::exchange(diagnosis.address, "");
  // A silent address holds up those after it. No other failure does.
  if (!working.empty() && diagnosis.cause != Cause::kTimedOut) {
    diagnosis.cause = Cause::kUnknown;
    diagnosis.hint = StrCat(working,
                            " answered a probe, but the channel has not connected yet. "
                            "The server may have only just started: allow more time.");
  }
  return diagnosis;
}

std::string FailingAddress(const Diagnosis& diagnosis) {
  const auto cause = diagnosis.cause == Cause::kBoundElsewhere ? Cause::kRefused : diagnosis.cause;
  for (const AddressReport& report : diagnosis.addresses) {
    if (report.cause == cause) return report.address;
  }
  return "";
}

}  // namespace redial::internal
