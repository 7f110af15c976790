#include "diagnosis/explain.h"

#include <cerrno>

#include "diagnosis/status.h"
#include "dial/reply.h"
#include "support/testing.h"

namespace redial::test {
namespace {

using internal::Address;
using internal::AddressObservation;
using internal::Certificate;
using internal::Destination;
using internal::Explanation;
using internal::Handshake;
using internal::Health;
using internal::Lookup;
using internal::Observation;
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
  // `facts` changes a handshake in which the certificate was good.
  Seen& Rejected(
      const char* text,
      const std::function<void(Handshake&, Certificate&)>& facts = [](auto&, auto&) {}) {
    tls.kind = Kind::kTls;
    grpc = {Verdict::Kind::kFailed, text};
    Certificate& shown = handshake.certificate.emplace();
    shown.issuer = "CN=their-ca";
    shown.alt_names = {"their.name"};
    shown.has_alt_names = shown.name_matches = shown.roots_known = true;
    facts(handshake, shown);
    return *this;
  }
  Seen& Tunnelled(internal::Tunnel answer) {
    tunnel = std::move(answer);
    return *this;
  }
  Seen& Answered(Health answer) {
    grpc.kind = Verdict::Kind::kConnected;
    health = std::move(answer);
    return *this;
  }
  Seen& Failed(const char* text) {
    grpc = {Verdict::Kind::kFailed, text};
    return *this;
  }
  Seen& Connected(Health::Kind answer = Health::Kind::kNotAsked) {
    grpc.kind = Verdict::Kind::kConnected;
    health.kind = answer;
    return *this;
  }
};

Destination To(Security security, const char* target = "hub.lab.test:80") {
  Destination to;
  to.target = *internal::ParseTarget(target);
  to.security = security;
  to.verified_name = to.target.host;
  to.health_service = "trainer";
  return to;
}

Explanation ExplainAll(const Destination& to, const std::vector<Seen>& addresses) {
  Observation seen;
  seen.addresses.assign(addresses.begin(), addresses.end());
  return Explain(to, seen);
}

Diagnosis Of(Security security, const std::vector<Seen>& addresses) {
  return ExplainAll(To(security), addresses).diagnosis;
}

struct Row {
  Seen seen;
  Cause cause;
  const char* hint;
  bool ends_the_wait = false;
};

void ExpectRows(Destination to, const std::vector<Row>& rows) {
  to.route.proxy_note = "A note.";  // the longest that a hint gets
  for (const Row& row : rows) {
    const auto [diagnosis, hopeless_for] = ExplainAll(to, {row.seen});
    SCOPED_TRACE(diagnosis.hint);
    EXPECT_EQ(diagnosis.cause, row.cause);
    EXPECT_THAT(diagnosis.hint,
                AllOf(HasSubstr(row.hint), Not(testing::ContainsRegex("(\\. .*){3}"))));
    EXPECT_EQ(hopeless_for == absl::InfiniteDuration(), row.ends_the_wait);
    EXPECT_FALSE(diagnosis.addresses.at(0).steps.back().ok);
  }
}

TEST(Rules, ForTheNetwork) {
  ExpectRows(To(Security::kPlaintext),
             {{Seen(ECONNREFUSED), Cause::kRefused, "only on loopback"},
              {Seen(ECONNREFUSED, "127.0.0.1"), Cause::kRefused, "another container"},
              {Seen(std::nullopt), Cause::kTimedOut, "firewall"},
              {Seen(EHOSTUNREACH), Cause::kUnreachable, "Either a firewall"},
              {Seen(EACCES), Cause::kUnreachable, "firewall"},
              {Seen(ENETUNREACH), Cause::kUnreachable, "no route"},
              {Seen(EADDRNOTAVAIL, "2001:db8::1"), Cause::kUnreachable, "IPv6"},
              {Seen(EMFILE), Cause::kOutOfResources, "ulimit -n"},
              {Seen(EADDRINUSE), Cause::kOutOfResources, "ip_local_port_range"},
              {Seen(EPROTO), Cause::kUnknown, "Protocol error"}});
  ExpectRows(To(Security::kPlaintext, "unix:/a"),
             {{Seen(EACCES), Cause::kPermissionDenied, "write access"},
              {Seen(EAGAIN), Cause::kTimedOut, "queue is full"},
              {Seen(EPROTOTYPE), Cause::kNotGrpc, "not a stream socket"}});
}

TEST(Rules, NameTheCertificateThatHasExpired) {
  const auto expired = [](const char* authority, bool is_root) {
    return Seen().Rejected(
        "certificate verify failed", [=](Handshake& /*handshake*/, Certificate& shown) {
          shown.bad_date = {"expired on a day", absl::InfiniteDuration(), authority, is_root};
        });
  };
  ExpectRows(
      To(Security::kTls),
      {{expired("", false), Cause::kTlsExpired, ":80 expired on a day", true},
       {expired("CN=mid", false), Cause::kTlsExpired, "the intermediate \"CN=mid\", which expired",
        true},
       {expired("CN=old", true), Cause::kTlsExpired, "a current root in tls.ca_file", true}});
}

TEST(Rules, ForAFrontThatAnswers400) {
  const Health rejected{Health::Kind::kFailed, "INTERNAL", 400};
  Seen seen = Seen().Answered(rejected);
  EXPECT_EQ(Of(Security::kTls, {seen}).cause, Cause::kUnknown);
  seen.handshake.finished = true;
  EXPECT_THAT(Of(Security::kTls, {seen}).hint, Not(HasSubstr("certificate")));
  seen.handshake.wants_certificate = true;
  EXPECT_EQ(Of(Security::kTls, {seen}).cause, Cause::kClientCertificateRequired);
  EXPECT_EQ(Of(Security::kPlaintext, {Seen().Answered(rejected)}).cause, Cause::kNotGrpc);
}

TEST(Rules, BlameNoServerForWhatGrpcDidNotSend) {
  Seen mute;
  mute.grpc = {Verdict::Kind::kSilent, "", /*peer_hung_up=*/false, /*has_sent_nothing=*/true};
  ExpectRows(To(Security::kTls),
             {{mute, Cause::kUnknown, "has sent it nothing"},
              {Seen().Failed("empty address list: "), Cause::kMisconfigured, "set up TLS", true},
              {Seen().Failed("Failed to create security handshaker."), Cause::kMisconfigured,
               "set up TLS", true}});
  ExpectRows(To(Security::kPlaintext),
             {{Seen().Failed(""), Cause::kUnknown, "has not said why"},
              {Seen().Failed("Failed parsing HTTP/2 (Received unexpected settings ack)"),
               Cause::kUnknown, "gRPC closed its connection"}});
}

TEST(Rules, NameAnEarlyAcknowledgementWhereGrpcGivesNoReason) {
  using std::string_literals::operator""s;
  const Destination to = To(Security::kPlaintext);
  Seen filtered;
  filtered.plaintext = internal::ParseReply("\0\0\0\4\1\0\0\0\0"s, /*ended=*/false);
  Seen greeted;
  greeted.plaintext = internal::ParseReply("\0\0\0\4\0\0\0\0\0"s, /*ended=*/false);
  const auto hint_of_failure = [&](Seen one, Verdict::Kind verdict) {
    one.grpc.kind = verdict;
    one.health.kind = Health::Kind::kServing;
    Observation seen;
    seen.addresses = {one};
    return internal::ExplainFailure(to, seen, std::nullopt).diagnosis.hint;
  };
  for (const Verdict::Kind verdict :
       {Verdict::Kind::kSilent, Verdict::Kind::kFailed, Verdict::Kind::kConnected}) {
    EXPECT_THAT(hint_of_failure(filtered, verdict), HasSubstr("before it sends its own"));
    EXPECT_THAT(hint_of_failure(greeted, verdict), testing::Not(HasSubstr("filter")));
  }
  // An old gRPC puts up with it, and a check then passes.
  Observation tolerated;
  tolerated.addresses = {filtered.Connected(Health::Kind::kServing)};
  EXPECT_FALSE(internal::Explain(to, tolerated).diagnosis.cause);
}

TEST(Rules, NameOnlySettingsThatTheReaderHas) {
  using internal::Interface;
  const auto stranger = [](Handshake& /*handshake*/, Certificate& shown) {
    shown.unknown_issuer = true;
    shown.name_matches = false;
  };
  const auto demanding = [](Handshake& handshake, Certificate& /*shown*/) {
    handshake.wants_certificate = true;
    handshake.inner.kind = Kind::kClosed;
  };
  const std::vector<std::pair<Security, Seen>> faults = {
      {Security::kTls, Seen().Rejected("certificate verify failed", stranger)},
      {Security::kTls, Seen().Rejected("Socket closed", demanding)},
      {Security::kTls, Seen().Rejected("Peer name a is not in peer certificate")},
      {Security::kTls, Seen().Replies(Kind::kHttp2, Kind::kClosed).Failed("handshake")},
      {Security::kTls, Seen().Answered({Health::Kind::kDenied, "UNAUTHENTICATED"})},
      {Security::kPlaintext, Seen().Replies(Kind::kClosed, Kind::kTls).Failed("Socket closed")}};
  for (const auto& [vocabulary, foreign] :
       std::vector<std::pair<internal::Vocabulary, const char*>>{
           {{Interface::kCppOptions}, " --"},
           {{Interface::kPythonKeywords}, " --|options\\."},
           {{Interface::kPythonKeywords, /*has_own_credentials=*/true}, " --|options\\.|_file"},
           {{Interface::kFlags}, "options\\.|tls\\.|credentials"},
           {{Interface::kVariablesOnly, /*has_own_credentials=*/true},
            " --|options\\.|tls\\.|call_credentials"}}) {
    for (const auto& [security, seen] : faults) {
      Destination to = To(security);
      to.vocabulary = vocabulary;
      const Diagnosis diagnosis = ExplainAll(to, {seen}).diagnosis;
      EXPECT_NE(diagnosis.cause, Cause::kUnknown);
      EXPECT_THAT(diagnosis.hint, Not(testing::ContainsRegex(foreign)));
    }
  }
}

TEST(Rules, MentionTheSearchListWhenATargetsOwnNameServerFails) {
  Observation seen;
  seen.lookup = {Lookup::Kind::kFailed, "refused", {}};
  seen.local.search_list = "corp.test";
  EXPECT_THAT(Explain(To(Security::kTls, "dns://192.0.2.1/hub:80"), seen).diagnosis.hint,
              HasSubstr("search list (corp.test)"));
}

TEST(Rules, ForAProxy) {
  Destination to = To(Security::kTls);
  to.route.proxy = {"https_proxy", "no_proxy", "gate", 3128, ""};
  ExpectRows(
      to,
      {{Seen(ECONNREFUSED), Cause::kProxyFailed, "https_proxy, cannot be reached"},
       {Seen().Tunnelled({Kind::kHttp1, 407, "Basic", false}), Cause::kProxyFailed,
        "wants a password"},
       {Seen().Tunnelled({Kind::kHttp1, 407, "NTLM", false}), Cause::kProxyFailed,
        "NTLM authentication"},
       {Seen().Tunnelled({Kind::kHttp1, 403, "", false}), Cause::kProxyFailed, "to port 80"},
       {Seen().Tunnelled({Kind::kHttp1, 503, "", false}), Cause::kNoBackend, "Start the server"},
       {Seen().Tunnelled({Kind::kHttp1, 503, "", true}), Cause::kNameNotFound, "cannot resolve"},
       {Seen().Tunnelled({Kind::kSilent, 0, "", false}), Cause::kTimedOut, "server is up"},
       {Seen().Tunnelled({Kind::kOther, 0, "", false}), Cause::kProxyFailed, "SOCKS"},
       {Seen().Rejected("certificate verify failed",
                        [](auto&, auto& shown) { shown.unknown_issuer = true; }),
        Cause::kTlsUntrusted, "inspects TLS", true}});
}

TEST(Rules, ForTheProtocol) {
  Seen proxy_protocol = Seen().Replies(Kind::kHttp2);
  proxy_protocol.http2 = internal::Http2Fault::kOpeningRejected;
  Seen both_kinds = Seen().Replies(Kind::kClosed, Kind::kTls).Failed("Socket closed");
  both_kinds.handshake.finished = true;
  both_kinds.handshake.inner.kind = Kind::kClosed;
  ExpectRows(To(Security::kPlaintext),
             {{Seen().Replies(Kind::kSilent), Cause::kTimedOut, "accepts connections"},
              {Seen().Replies(Kind::kClosed, Kind::kClosed), Cause::kClosedByPeer, "closes"},
              {proxy_protocol, Cause::kClosedByPeer, "PROXY protocol"},
              {Seen().Replies(Kind::kHttp1, Kind::kHttp1), Cause::kNotGrpc, "HTTP"},
              {Seen().Replies(Kind::kOther), Cause::kNotGrpc, "another protocol"},
              {Seen().Replies(Kind::kHttp1, Kind::kTls).Failed("http1.x"), Cause::kTlsRequired,
               "options.tls", true},
              // Only gRPC's own failure ends a wait, and not where the port may serve both kinds.
              {Seen().Replies(Kind::kClosed, Kind::kTls), Cause::kTlsRequired, "options.tls"},
              {both_kinds, Cause::kTlsRequired, "options.tls"}});
  ExpectRows(To(Security::kTls),
             {{Seen().Replies(Kind::kNotAsked, Kind::kSilent), Cause::kTimedOut, "large packets"},
              {Seen().Replies(Kind::kHttp2, Kind::kClosed).Failed("handshake"),
               Cause::kTlsNotOffered, "options.tls", true},
              {Seen().Replies(Kind::kNotAsked, Kind::kHttp2), Cause::kTlsNotOffered, "plaintext"},
              {Seen().Replies(Kind::kHttp1, Kind::kHttp1), Cause::kNotGrpc, "HTTP"},
              {Seen().Replies(Kind::kClosed, Kind::kClosed), Cause::kClosedByPeer, "closes"}});
}

TEST(Rules, ForTheServersCertificate) {
  constexpr const char* kVerify = "SSL routines::certificate verify failed";
  constexpr const char* kName = "Peer name hub.lab.test is not in peer certificate";
  const auto stranger = [](Handshake&, Certificate& shown) { shown.unknown_issuer = true; };
  ExpectRows(
      To(Security::kTls),
      {{Seen().Rejected(kVerify, stranger), Cause::kTlsUntrusted, "CN=their-ca", true},
       {Seen().Rejected("CERTIFICATE_VERIFY_FAILED", stranger), Cause::kTlsUntrusted, "tls.ca_file",
        true},
       {Seen().Rejected(
            kVerify,
            [](auto&, auto& shown) { shown.unknown_issuer = !(shown.name_matches = false); }),
        Cause::kTlsUntrusted, "default certificate", true},
       {Seen().Rejected("rsa routines::invalid padding"), Cause::kTlsUntrusted, "made again", true},
       {Seen().Rejected(kVerify, [](auto&, auto& shown) { shown.bad_date = {"expired on 2020"}; }),
        Cause::kTlsExpired, "2020", true},
       {Seen().Rejected(kVerify,
                        [](auto&, auto& shown) {
                          shown.bad_date = {"is not valid until 2030", Seconds(4)};
                        }),
        Cause::kTlsExpired, "2030"},
       {Seen().Rejected(kVerify, [](auto&, auto& shown) { shown.wrong_usage = true; }),
        Cause::kTlsUntrusted, "serverAuth", true},
       {Seen().Rejected(kVerify, [](auto&, auto& shown) { shown.weakness = "EE key too weak"; }),
        Cause::kTlsUntrusted, "2048", true},
       {Seen().Rejected(kVerify, [](auto&, auto& shown) { shown.other_flaw = "invalid CA"; }),
        Cause::kTlsUntrusted, "invalid CA", true},
       {Seen().Rejected(kName), Cause::kTlsNameMismatch, "their.name, not hub.lab.test", true},
       {Seen().Rejected(kName, [](auto&, auto& shown) { shown.common_name = "hub.lab.test"; }),
        Cause::kTlsNameMismatch, "DNS:hub.lab.test", true},
       {Seen().Rejected(kName, [](auto&, auto& shown) { shown.alt_names = {"*.test"}; }),
        Cause::kTlsNameMismatch, "one whole label", true},
       {Seen().Rejected(kName, [](auto&, auto& shown) { shown.alt_names = {"hub.lab.test:80"}; }),
        Cause::kTlsNameMismatch, "no port", true},
       // Evidence that falls short, or a server that changed between two looks, is not guessed at.
       {Seen().Rejected(kVerify), Cause::kTlsUntrusted, "could not see"},
       {Seen().Rejected("something new", stranger), Cause::kUnknown, "something new"},
       {Seen().Rejected("Connection refused", stranger), Cause::kRefused, "Start the server"}});
}

TEST(Rules, ForTheNegotiationAndTheClientsCertificate) {
  const auto demanding = [](Handshake& seen, Certificate&) {
    seen.wants_certificate = seen.finished = true;
    seen.inner.kind = Kind::kClosed;
  };
  const auto accepting = [&](Handshake& seen, Certificate& shown) {
    demanding(seen, shown);
    seen.sent_certificate = seen.accepted = true;
  };
  const auto alerting = [&](Handshake& seen, Certificate& shown) {
    demanding(seen, shown);
    seen.alert = "certificate required";
  };
  ExpectRows(
      To(Security::kTls),
      {{Seen().Rejected("missing selected ALPN property"), Cause::kNotGrpc, "ALPN"},
       {Seen().Rejected("tlsv1 alert no application protocol"), Cause::kNotGrpc, "HTTP/2"},
       {Seen().Rejected("tlsv1 alert protocol version"), Cause::kTlsIncompatible, "version", true},
       {Seen().Rejected("sslv3 alert handshake failure"), Cause::kTlsIncompatible, "cipher", true},
       {Seen().Rejected("tlsv1 unrecognized name"), Cause::kTlsNameMismatch, "tls.server_name",
        true},
       {Seen().Rejected("tlsv1 alert internal error",
                        [](auto& seen, auto&) { seen.alert = "internal error"; }),
        Cause::kClosedByPeer, "internal error"},
       {Seen().Rejected("Failed to create subchannel",
                        [](auto& seen, auto&) { seen.own.weak = true; }),
        Cause::kClientCertificateRequired, "too weak"},
       {Seen().Rejected("sslv3 alert handshake failure", demanding),
        Cause::kClientCertificateRequired, "tls.cert_file", true},
       {Seen().Rejected("Socket closed", demanding), Cause::kClientCertificateRequired,
        "tls.cert_file", true},
       {Seen().Rejected("Socket closed", accepting), Cause::kClosedByPeer, "no server behind it"}});
  ExpectRows(To(Security::kOpaque), {{Seen().Rejected("Socket closed", alerting),
                                      Cause::kClientCertificateRequired, "may be down"}});
}

TEST(Rules, ForHealthWhichCountsForLessUnlessAskedFor) {
  using Answer = Health::Kind;
  const std::vector<Row> rows = {
      {Seen().Answered({Answer::kFailed, "", 502}), Cause::kNoBackend, "HTTP 502"},
      {Seen().Answered({Answer::kFailed, "UNAVAILABLE: no healthy upstream"}), Cause::kNoBackend,
       "no healthy upstream"},
      {Seen().Answered({Answer::kFailed, "", 404}), Cause::kNoBackend, "HTTP 404"},
      {Seen().Answered({Answer::kDenied, "", 403}), Cause::kPermissionDenied, "HTTP 403"},
      {Seen().Answered({Answer::kDenied, "UNAUTHENTICATED: bad token"}), Cause::kPermissionDenied,
       "bad token"},
      {Seen().Answered({Answer::kFailed, "", 301}), Cause::kNotGrpc, "HTTP 301"},
      {Seen().Connected(Answer::kNotServing), Cause::kNotServing, "trainer"},
      {Seen().Connected(Answer::kNoSuchService), Cause::kNotServing, "trainer"},
      {Seen().Connected(Answer::kSilent), Cause::kTimedOut, "health"},
      {Seen().Answered({Answer::kFailed, "INTERNAL: odd"}), Cause::kUnknown, "odd"}};
  Destination to = To(Security::kPlaintext);
  ExpectRows(to, rows);
  to.health_service.reset();
  for (size_t i = 0; i < rows.size(); ++i) {
    const Diagnosis diagnosis = ExplainAll(to, {rows[i].seen}).diagnosis;
    EXPECT_EQ(diagnosis.cause.has_value(), i < 2) << i;
    EXPECT_EQ(diagnosis.warning.empty(), i < 2) << i;
  }
}

TEST(Explain, AddressThatMayYetWorkKeepsTheWaitGoing) {
  const Seen bad = Seen().Rejected("Peer name is not in peer certificate");
  const Destination to = To(Security::kTls);
  EXPECT_EQ(ExplainAll(to, {Seen(ECONNREFUSED), bad}).hopeless_for, absl::InfiniteDuration());
  EXPECT_EQ(ExplainAll(to, {Seen().Replies(Kind::kNotAsked, Kind::kSilent), bad}).hopeless_for,
            absl::ZeroDuration());
}

TEST(Explain, LookupWithNoAddressNamesTheHost) {
  for (const auto& [kind, cause] : {std::pair(Lookup::Kind::kNotFound, Cause::kNameNotFound),
                                    std::pair(Lookup::Kind::kFailed, Cause::kDnsUnavailable),
                                    std::pair(Lookup::Kind::kSilent, Cause::kDnsUnavailable)}) {
    Observation seen;
    seen.lookup.kind = kind;
    const Diagnosis diagnosis = Explain(To(Security::kPlaintext), seen).diagnosis;
    EXPECT_EQ(diagnosis.cause, cause);
    EXPECT_THAT(diagnosis.hint, HasSubstr("for hub.lab.test"));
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
  seen.local.open_elsewhere = {*Address::FromIp("127.0.0.1", 80)};
  EXPECT_EQ(Explain(To(Security::kPlaintext), seen).diagnosis.cause, Cause::kBoundElsewhere);
  seen.addresses.push_back(Seen(std::nullopt));
  EXPECT_EQ(Explain(To(Security::kPlaintext), seen).diagnosis.cause, Cause::kTimedOut);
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

}  // namespace
}  // namespace redial::test
