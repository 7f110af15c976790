#ifndef REDIAL_DIAGNOSIS_FINDING_H_
#define REDIAL_DIAGNOSIS_FINDING_H_

#include <initializer_list>
#include <optional>
#include <string>

#include "diagnosis/observation.h"
#include "options/destination.h"
#include "redial/diagnosis.h"

// The rules that lead from what was seen at one address to its cause and remedy. They are pure.
// Each of the Judge functions is a table of rules, and the first that applies decides.
//
// A rule may claim in its `problem` only what it has checked in the evidence. Likely explanations
// that it cannot check belong in the `remedy`, worded as possibilities. If no rule applies, the
// cause is kUnknown.
namespace redial::internal {

struct Evidence {
  const Destination& to;
  const AddressObservation& seen;
  const LocalFacts& local;
  // The text by which a message to the user refers to the server.
  std::string where;
};

struct Finding {
  Cause cause;
  std::string step;     // the connection step that failed, such as "dns" or "tls"
  std::string detail;   // a few words on what happened
  std::string problem;  // one sentence that says what is wrong
  // What the user can do about the problem. QuoteGrpc() in explain.cc may append gRPC's own error
  // text.
  std::string remedy;
  // For how long further attempts are sure to fail. Zero if one might succeed at any moment.
  absl::Duration hopeless_for = {};
};

using MaybeFinding = std::optional<Finding>;
using Rule = MaybeFinding (*)(const Evidence&);

inline MaybeFinding FirstOf(std::initializer_list<Rule> rules, const Evidence& evidence) {
  for (const Rule rule : rules) {
    if (MaybeFinding finding = rule(evidence)) return finding;
  }
  return std::nullopt;
}

// Returns why the address failed, or nullopt if it works.
MaybeFinding Judge(const Evidence& evidence);
// Returns a warning about an address that works, or "" if there is nothing to warn of.
std::string Warn(const Evidence& evidence);
// Returns the finding for a name look-up that produced no address.
Finding JudgeLookup(const Destination& to, const Lookup& lookup, const LocalFacts& local);

// Judge() is made up of these functions, listed in the order of the steps of connecting.
MaybeFinding JudgeOwnGrpc(const Evidence& evidence);
MaybeFinding JudgeConnect(const Evidence& evidence);
MaybeFinding JudgeTunnel(const Evidence& evidence);
MaybeFinding JudgeProtocol(const Evidence& evidence);
MaybeFinding JudgeTls(const Evidence& evidence);
MaybeFinding JudgeHealth(const Evidence& evidence);

// Whether `text` contains one of `phrases`, which must be in lower case. `text` is first converted
// to lower case, and its underscores to spaces. So one phrase matches both OpenSSL's "certificate
// verify failed" and BoringSSL's "CERTIFICATE_VERIFY_FAILED".
bool Mentions(absl::string_view text, std::initializer_list<const char*> phrases);
// Whether `text` is one of gRPC's ways to say that the peer hung up.
bool MentionsHangUp(absl::string_view text);
// Whether gRPC says that it ended the connection itself, because of what it had received.
bool MentionsProtocolError(absl::string_view text);
// Whether gRPC or redial has seen the peer hang up.
bool ShowsHangUp(const Verdict& verdict);

// Whether a diagnostic connection saw the peer acknowledge our SETTINGS before sending its own.
bool BeganWithAck(const AddressObservation& seen);
// What to say of such a peer, after its name.
inline constexpr const char* kBeganWithAck =
    " acknowledges HTTP/2 settings before it sends its own, which the protocol forbids, and gRPC "
    "has not connected.";

// The advice to show when MentionsProtocolError() is true of gRPC's error, or when
// BeganWithAck() is true.
inline constexpr const char* kLookForAFilter =
    "A firewall, an antivirus or another filter that alters HTTP/2 commonly causes that, and so "
    "does a faulty front: go around it, or use TLS from end to end.";

// Each of these builds the Finding for a failure that is diagnosed in more than one place. `step`
// names the connection step that failed, such as "tls".
Finding Unknown(const Evidence& evidence, const char* step, const std::string& text);
Finding GrpcRejectedThePeer(const Evidence& evidence, const char* step);
Finding Silent(const Evidence& evidence, const char* step);
Finding ProxyFailed(const Destination& to, const std::string& what, const std::string& fix);

// Whether the server has answered the HTTP/2 greeting that redial's own socket sent it.
bool HasAnsweredProbe(const AddressObservation& seen);
// Returns a hint for the user when the server is reachable but gRPC has not connected to it yet.
// The hint names likely reasons for the delay, such as a slow DNS look-up of the service config.
const char* WhyGrpcMayBeLate(const Destination& to);

// Returns the names in `certificate`, formatted for a message to the user.
std::string NamesIn(const Certificate& certificate);

}  // namespace redial::internal

#endif  // REDIAL_DIAGNOSIS_FINDING_H_
