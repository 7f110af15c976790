#include "diagnosis/explain.h"

#include <absl/strings/match.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>

#include "diagnosis/cause.h"
#include "diagnosis/finding.h"
#include "diagnosis/stock_text.h"
#include "route/text.h"

namespace redial::internal {
namespace {

using absl::StrCat;

std::string Join(const std::vector<Address>& addresses) {
  return Printable(absl::StrJoin(addresses, ", ", [](std::string* text, const Address& address) {
    *text += address.ToString();
  }));
}

std::string NameOf(const Destination& to, const AddressObservation& seen) {
  return seen.address && !to.route.proxy ? seen.address->ToString() : to.target.text;
}

// The steps that succeeded, up to the one that failed.
std::vector<Step> ListSteps(const Lookup& lookup, const AddressObservation& seen,
                            const MaybeFinding& finding) {
  std::vector<Step> steps;
  bool stopped = false;
  const auto add = [&](const char* name, bool ok, const std::string& detail) {
    stopped = stopped || (finding && finding->step == name);
    if (ok && !stopped) steps.push_back({name, true, detail});
  };
  const Handshake& handshake = seen.handshake;
  const Certificate shown = handshake.certificate.value_or(Certificate{});
  add("dns", lookup.kind == Lookup::Kind::kFound, seen.address ? seen.address->Host() : "");
  add("connect", seen.connect_error == 0, "open");
  add("proxy", seen.tunnel.open(), "tunnel open");
  add("tls", handshake.finished && seen.plaintext.kind == Reply::Kind::kNotAsked,
      StrCat("certificate for ", NamesIn(shown), ", issued by \"", shown.issuer, "\""));
  add("http2", HasAnsweredProbe(seen), "answered");
  add("grpc", seen.grpc.kind == Verdict::Kind::kConnected, "connected");
  add("health", seen.health.passes(),
      seen.health.kind == Health::Kind::kServing ? "serving" : "the server has no health service");
  if (finding) steps.push_back({finding->step, false, finding->detail});
  return steps;
}

// Builds the hint for `finding`. Proxy settings can be to blame only if the connection never
// reached the server, so they are mentioned only then.
std::string MakeHint(const Destination& to, const Finding& finding) {
  const bool got_through =
      finding.step != "dns" && finding.step != "connect" && finding.step != "proxy";
  const bool blames_proxy = !got_through && finding.cause != Cause::kOutOfResources;
  std::string hint = finding.problem;
  for (const std::string& sentence : {finding.remedy, blames_proxy ? to.route.proxy_note : ""}) {
    if (!sentence.empty()) absl::StrAppend(&hint, " ", sentence);
  }
  return hint;
}

// Appends gRPC's error text to the finding's remedy, as 'gRPC says: "..."'. Does nothing if the
// finding already quotes the text. Also does nothing for a failed TCP connect or a plain HTTP
// answer, because there gRPC's text says no more than the finding does.
void QuoteGrpc(const AddressObservation& seen, Finding& finding) {
  const bool has_connected = seen.grpc.kind == Verdict::Kind::kConnected;
  if (has_connected && seen.health.http_status != 0) return;
  const absl::string_view reason =
      StripConnectPreamble(has_connected ? seen.health.text : seen.grpc.text);
  if (finding.step == "connect" || absl::StrContains(finding.problem, reason)) return;
  absl::StrAppend(&finding.remedy, finding.remedy.empty() ? "" : " ", "gRPC says: \"", reason,
                  "\"");
}

// Continues a sentence that begins with `working`: an address to which a probe has connected,
// although the program's channel has not.
std::string WhyChannelIsLate(const Destination& to, const Observation& seen,
                             const std::string& working) {
  for (const AddressObservation& one : seen.addresses) {
    if (BeganWithAck(one) && NameOf(to, one) == working)
      return StrCat(kBeganWithAck, " ", kLookForAFilter);
  }
  return StrCat(" answered a probe, but the channel has not connected yet. ",
                to.reads_config_from_dns
                    ? WhyGrpcMayBeLate(to)
                    : "The server may have only just started: allow more time.");
}

// Builds a diagnosis that lists every address. The overall cause comes from the failing address
// that got furthest through the steps of connecting.
Explanation ExplainAddresses(const Destination& to, const Observation& seen) {
  Diagnosis diagnosis;
  diagnosis.target = to.target.text;
  MaybeFinding furthest;
  // The time during which further attempts are sure to fail. This is the minimum over the
  // addresses, because one working address is enough.
  std::optional<absl::Duration> hopeless_for;
  if (seen.addresses.empty()) {
    furthest = JudgeLookup(to, seen.lookup, seen.local);
    diagnosis.addresses.push_back({to.target.text,
                                   furthest->cause,
                                   furthest->detail,
                                   {{furthest->step, false, furthest->detail}}});
  }
  for (const AddressObservation& one : seen.addresses) {
    const std::string address = NameOf(to, one);
    const bool by_name = seen.lookup.kind == Lookup::Kind::kFound && !to.route.proxy;
    const Evidence evidence{to, one, seen.local,
                            by_name ? StrCat(to.target.host, " (", address, ")") : address};
    MaybeFinding finding = Judge(evidence);
    if (finding) QuoteGrpc(one, *finding);
    if (!finding && diagnosis.address.empty()) {
      diagnosis.address = address;
      diagnosis.warning = Warn(evidence);
    }
    if (finding && (!furthest || Rank(finding->cause) > Rank(furthest->cause))) furthest = finding;
    // Leave out an address whose TCP connect failed. A closed port might open at any moment, so its
    // time is zero. A closed port on ::1 would then bring the minimum down to zero, even if the
    // server on 127.0.0.1 has a lasting fault such as a bad certificate.
    if (!finding || finding->step != "connect") {
      hopeless_for = std::min(hopeless_for.value_or(absl::InfiniteDuration()),
                              finding ? finding->hopeless_for : absl::ZeroDuration());
    }
    diagnosis.addresses.push_back({address, finding ? std::optional(finding->cause) : std::nullopt,
                                   finding ? finding->detail : "works",
                                   ListSteps(seen.lookup, one, finding)});
  }
  if (furthest) {
    diagnosis.cause = furthest->cause;
    diagnosis.hint = MakeHint(to, *furthest);
  }
  if (diagnosis.cause == Cause::kRefused && !seen.local.open_elsewhere.empty()) {
    diagnosis.cause = Cause::kBoundElsewhere;
    diagnosis.hint =
        StrCat("Nothing listens on ", FailingAddress(diagnosis),
               ", but this machine has that port open on ", Join(seen.local.open_elsewhere),
               ". Dial that address, or make the server listen on this one too.");
  }
  if (diagnosis.cause == Cause::kOutOfResources) hopeless_for.reset();
  return {std::move(diagnosis), hopeless_for.value_or(absl::ZeroDuration())};
}

}  // namespace

Explanation Explain(const Destination& to, const Observation& seen) {
  Explanation explanation = ExplainAddresses(to, seen);
  Diagnosis& diagnosis = explanation.diagnosis;
  if (!diagnosis.address.empty()) {
    diagnosis.cause.reset();
    diagnosis.hint.clear();
  }
  return explanation;
}

Explanation ExplainFailure(const Destination& to, Observation seen,
                           const std::optional<Address>& other_job) {
  if (other_job) seen.local.open_elsewhere.clear();
  Explanation explanation = ExplainAddresses(to, seen);
  Diagnosis& diagnosis = explanation.diagnosis;
  if (other_job && diagnosis.cause == Cause::kRefused) {
    absl::StrAppend(&diagnosis.hint, " What listens on ", other_job->ToString(),
                    " was there when the connection was lost, so it is taken for another job.");
  }
  const std::string working = std::exchange(diagnosis.address, "");
  diagnosis.warning.clear();
  // A probe (a separate diagnostic connection) found a working address, yet the program's channel
  // has not connected. If another address timed out, keep the timeout as the cause, because waiting
  // for one address can delay the attempts on later ones. No other failure would keep the channel
  // from the working address, so in all other cases report the cause as unknown.
  if (!working.empty() && diagnosis.cause != Cause::kTimedOut) {
    diagnosis.cause = Cause::kUnknown;
    diagnosis.hint = working + WhyChannelIsLate(to, seen, working);
  }
  return explanation;
}

void NoteWordlessHangUp(const Destination& to, AddressObservation& seen) {
  (to.security == Security::kPlaintext ? seen.plaintext : seen.tls).kind = Reply::Kind::kClosed;
  seen.grpc = {Verdict::Kind::kFailed, "", /*peer_hung_up=*/true};
}

std::string FailingAddress(const Diagnosis& diagnosis) {
  const auto cause = diagnosis.cause == Cause::kBoundElsewhere ? Cause::kRefused : diagnosis.cause;
  for (const AddressReport& report : diagnosis.addresses) {
    if (report.cause == cause) return report.address;
  }
  return "";
}

}  // namespace redial::internal
