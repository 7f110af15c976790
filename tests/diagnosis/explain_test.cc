#include "diagnosis/explain.h"

#include <cerrno>

#include "diagnosis/reply.h"
#include "diagnosis/status.h"
#include "support/testing.h"

namespace redial::test {
namespace {

using internal::Address;
using internal::AddressObservation;
using internal::Health;
using internal::Lookup;
using internal::Observation;
using internal::Plan;
using internal::Security;
using internal::Verdict;
using Kind = internal::Reply::Kind;

// Builds what was seen at one address.
struct Seen : AddressObservation {
  explicit Seen(std::optional<int> error = 0, const char* host = "10.0.0.1") {
    address = Address::FromIp(host, 80);
    connect_error = error;
  }
  Seen& Replies(Kind to_plaintext, Kind to_tls = Kind::kNotAsked) {
    plaintext.kind = to_plaintext;
    tls.kind = to_tls;
    return *this;
  }
  Seen& Rejected(const char* text, const std::function<void(internal::Handshake&)>& facts) {
    tls.kind = Kind::kTls;
    grpc = {Verdict::Kind::kFailed, text};
    handshake.has_certificate = true;
    handshake.issuer = "CN=their-ca";
    handshake.names = "their.name";
    facts(handshake);
    return *this;
  }
  Seen& Connected(Health::Kind answer = Health::Kind::kNotAsked) {
    grpc.kind = Verdict::Kind::kConnected;
    health.kind = answer;
    return *this;
  }
};

Plan PlanFor(Security security) {
  Options options;
  options.health_service = "trainer";
  Plan plan = **internal::MakePlan("server:80", options);
  plan.security = security;
  return plan;
}

Diagnosis Of(Security security, const std::vector<Seen>& addresses) {
  Observation seen;
  seen.addresses.assign(addresses.begin(), addresses.end());
  return Explain(PlanFor(security), seen);
}

TEST(Explain, EachObservationHasItsCauseAndHint) {
  constexpr Security kPlain = Security::kPlaintext;
  constexpr Security kTls = Security::kTls;
  constexpr const char* kVerify = "SSL routines::certificate verify failed";
  const auto nothing = [](internal::Handshake&) {};
  const auto stranger = [](internal::Handshake& seen) { seen.unknown_issuer = true; };
  const auto expired = [](internal::Handshake& seen) { seen.bad_date = "expired on 2020-01-01"; };
  const auto weak = [](internal::Handshake& seen) { seen.flaw = "key too weak"; };
  const auto demanding = [](internal::Handshake& seen) {
    seen.wants_certificate = seen.finished = true;
    seen.inner.kind = Kind::kClosed;
  };
  struct Row {
    Security security;
    Seen seen;
    Cause cause;
    const char* hint;
  };
  const std::vector<Row> rows = {
      {kPlain, Seen(ECONNREFUSED), Cause::kRefused, "10.0.0.1:80"},
      {kPlain, Seen(std::nullopt), Cause::kTimedOut, "firewall"},
      {kPlain, Seen(EHOSTUNREACH), Cause::kUnreachable, "route"},
      {kPlain, Seen(EADDRNOTAVAIL), Cause::kUnreachable, "route"},
      {kPlain, Seen(EMFILE), Cause::kOutOfResources, "ulimit -n"},
      {kPlain, Seen(EADDRINUSE), Cause::kOutOfResources, "ip_local_port_range"},
      {kPlain, Seen(EPROTO), Cause::kUnknown, "Protocol error"},
      {kPlain, Seen().Replies(Kind::kSilent), Cause::kTimedOut, "accepts connections"},
      {kPlain, Seen().Replies(Kind::kClosed, Kind::kClosed), Cause::kClosedByPeer, "closes"},
      {kPlain, Seen().Replies(Kind::kHttp1, Kind::kHttp1), Cause::kNotGrpc, "HTTP"},
      {kPlain, Seen().Replies(Kind::kOther), Cause::kNotGrpc, "another protocol"},
      {kPlain, Seen().Replies(Kind::kClosed, Kind::kTls), Cause::kTlsRequired, "options.tls"},
      {kPlain, Seen().Replies(Kind::kHttp1, Kind::kTls), Cause::kTlsRequired, "--tls"},
      {kTls, Seen().Replies(Kind::kHttp2, Kind::kClosed), Cause::kTlsNotOffered, "options.tls"},
      {kTls, Seen().Replies(Kind::kNotAsked, Kind::kHttp2), Cause::kTlsNotOffered, "plaintext"},
      {kTls, Seen().Replies(Kind::kHttp1, Kind::kHttp1), Cause::kNotGrpc, "HTTP"},
      {kTls, Seen().Replies(Kind::kClosed, Kind::kClosed), Cause::kClosedByPeer, "closes"},
      {kTls, Seen().Rejected(kVerify, stranger), Cause::kTlsUntrusted, "CN=their-ca"},
      {kTls, Seen().Rejected("CERTIFICATE_VERIFY_FAILED", stranger), Cause::kTlsUntrusted, "--ca"},
      {kTls, Seen().Rejected(kVerify, expired), Cause::kTlsExpired, "2020-01-01"},
      {kTls, Seen().Rejected("Peer name server is not in peer certificate", stranger),
       Cause::kTlsNameMismatch, "their.name, not server"},
      {kTls, Seen().Rejected("missing selected ALPN property", nothing), Cause::kNotGrpc, "HTTP/2"},
      {kTls, Seen().Rejected("Socket closed", demanding), Cause::kClientCertificateRequired,
       "--cert"},
      {kPlain, Seen().Connected(Health::Kind::kNotServing), Cause::kNotServing, "trainer"},
      {kPlain, Seen().Connected(Health::Kind::kNoSuchService), Cause::kNotServing, "trainer"},
      {kPlain, Seen().Connected(Health::Kind::kSilent), Cause::kTimedOut, "health"},
      // Evidence that falls short, or a server that changed between two looks, is not guessed at.
      {kTls, Seen().Rejected(kVerify, weak), Cause::kUnknown, "key too weak"},
      {kTls, Seen().Rejected(kVerify, nothing), Cause::kUnknown, kVerify},
      {kTls, Seen().Rejected("something new", stranger), Cause::kUnknown, "something new"},
      {kTls, Seen().Rejected("Connection refused", demanding), Cause::kRefused, "Start the server"},
      {kPlain, Seen().Connected(Health::Kind::kFailed), Cause::kUnknown, "health"},
  };
  for (const Row& row : rows) {
    const Diagnosis diagnosis = Of(row.security, {row.seen});
    EXPECT_EQ(diagnosis.cause, row.cause) << "row " << &row - rows.data();
    EXPECT_THAT(diagnosis.hint, HasSubstr(row.hint));
    EXPECT_FALSE(diagnosis.addresses.at(0).steps.back().ok);
  }
}

TEST(Explain, LookupWithNoAddressNamesTheHost) {
  for (const auto& [kind, cause] : {std::pair(Lookup::Kind::kNotFound, Cause::kNameNotFound),
                                    std::pair(Lookup::Kind::kFailed, Cause::kDnsUnavailable),
                                    std::pair(Lookup::Kind::kSilent, Cause::kDnsUnavailable)}) {
    Observation seen;
    seen.lookup.kind = kind;
    const Diagnosis diagnosis = Explain(PlanFor(Security::kPlaintext), seen);
    EXPECT_EQ(diagnosis.cause, cause);
    EXPECT_THAT(diagnosis.hint, HasSubstr("for server"));
  }
}

TEST(Explain, AddressThatGotFurthestGivesTheCause) {
  const std::vector<Seen> ladder = {Seen(ENETUNREACH),
                                    Seen(ECONNREFUSED),
                                    Seen(std::nullopt),
                                    Seen().Replies(Kind::kClosed, Kind::kClosed),
                                    Seen().Replies(Kind::kOther),
                                    Seen().Replies(Kind::kClosed, Kind::kTls),
                                    Seen().Connected(Health::Kind::kNotServing),
                                    Seen().Connected()};
  for (size_t high = 0; high < ladder.size(); ++high) {
    const auto cause = Of(Security::kPlaintext, {ladder[high]}).cause;
    for (size_t low = 0; low < high; ++low) {
      EXPECT_EQ(Of(Security::kPlaintext, {ladder[low], ladder[high]}).cause, cause);
      EXPECT_EQ(Of(Security::kPlaintext, {ladder[high], ladder[low]}).cause, cause);
    }
  }
  EXPECT_THAT(Of(Security::kPlaintext, {Seen(ECONNREFUSED, "::1"), Seen(ECONNREFUSED)}).hint,
              HasSubstr("[::1]:80"));
}

TEST(Explain, OpenPortElsewhereRefinesOnlyARefusal) {
  Observation seen;
  seen.addresses = {Seen(ECONNREFUSED)};
  seen.open_elsewhere = {*Address::FromIp("127.0.0.1", 80)};
  EXPECT_EQ(Explain(PlanFor(Security::kPlaintext), seen).cause, Cause::kBoundElsewhere);
  seen.addresses.push_back(Seen(std::nullopt));
  EXPECT_EQ(Explain(PlanFor(Security::kPlaintext), seen).cause, Cause::kTimedOut);
}

TEST(Explain, DiagnosisSurvivesInAStatus) {
  Diagnosis diagnosis =
      Of(Security::kPlaintext, {Seen(ECONNREFUSED), Seen().Replies(Kind::kOther)});
  diagnosis.attempts = 7;
  diagnosis.elapsed = Milliseconds(1500);
  diagnosis.stopped = StopReason::kAttemptLimit;
  const absl::Status status = internal::ToStatus(diagnosis);
  EXPECT_THAT(Message(status), AllOf(HasSubstr("not_grpc"), HasSubstr("7 attempts in 1.5 s")));
  const Diagnosis copy = GetDiagnosis(status).value();
  EXPECT_EQ(internal::ToStatus(copy), status);
  EXPECT_EQ(copy.addresses.at(0).cause, Cause::kRefused);
  EXPECT_EQ(copy.addresses.at(1).steps.size(), 2U);
  EXPECT_FALSE(GetDiagnosis(absl::UnavailableError("another")));
}

TEST(Reply, IsTheSameHoweverTheBytesAreSplit) {
  using std::string_literals::operator""s;
  for (const auto& [bytes, kind] : {std::pair("\0\0\6\4\0\0\0\0\0\0\3\0\0\0\1"s, Kind::kHttp2),
                                    std::pair("\x16\3\3\0\x7a"s, Kind::kTls),
                                    std::pair("HTTP/1.1 400 Bad Request\r\n"s, Kind::kHttp1),
                                    std::pair("SSH-2.0-OpenSSH\r\n"s, Kind::kOther),
                                    std::pair("\0\0\0\0\0\0\0\0\0"s, Kind::kOther)}) {
    EXPECT_EQ(internal::ParseReply(bytes, false).kind, kind);
    for (size_t size = 0; size < bytes.size(); ++size) {
      EXPECT_THAT(internal::ParseReply(bytes.substr(0, size), false).kind,
                  testing::AnyOf(Kind::kSilent, kind));
      EXPECT_NE(internal::ParseReply(bytes.substr(0, size), true).kind, Kind::kSilent);
    }
  }
  EXPECT_EQ(internal::ParseTunnelReply("HTTP/1.0 200 OK\r\n", false).kind, Kind::kSilent);
  EXPECT_EQ(internal::ParseTunnelReply("HTTP/1.0 200 OK\r\n\r\n", false).status, 200);
}

}  // namespace
}  // namespace redial::test
