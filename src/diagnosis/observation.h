#ifndef REDIAL_DIAGNOSIS_OBSERVATION_H_
#define REDIAL_DIAGNOSIS_OBSERVATION_H_

#include <optional>
#include <string>
#include <vector>

#include "target/address.h"

// What was seen on the network, with no conclusion drawn. All text is printable. A step that has
// begun and has no answer yet reads as silent, so an observation can be explained at any moment.
namespace redial::internal {

// A peer's answer to our opening bytes.
struct Reply {
  enum class Kind { kNotAsked, kSilent, kClosed, kHttp2, kHttp1, kTls, kOther };
  Kind kind = Kind::kNotAsked;
  std::string text;  // for kHttp1 and kOther, the first line
  int status = 0;    // for kHttp1
};

// What a TLS handshake showed.
struct Handshake {
  bool has_certificate = false;
  std::string issuer;
  std::string names;
  std::string bad_date;  // such as "expired on 2024-01-31 00:00 UTC"; empty if the dates hold
  std::string flaw;      // a reason to reject the chain, other than its issuer or its dates
  bool unknown_issuer = false;
  bool wants_certificate = false;
  bool finished = false;
  bool speaks_h2 = false;
  std::string error;  // why it broke off
  Reply inner;        // the answer to HTTP/2, inside
};

// What a gRPC channel to one address, with the user's credentials, made of it.
struct Verdict {
  enum class Kind { kNotAsked, kSilent, kFailed, kConnected };
  Kind kind = Kind::kNotAsked;
  std::string text;
};

struct Health {
  enum class Kind { kNotAsked, kSilent, kServing, kNotServing, kNoSuchService, kFailed };
  Kind kind = Kind::kNotAsked;
  std::string text;
};

struct AddressObservation {
  // The proxy's, if there is one. Unset if only gRPC knows it.
  std::optional<Address> address;
  std::optional<int> connect_error;  // an errno; zero: open; unset: silent
  Reply tunnel;                      // to CONNECT; its text is never kept
  Reply plaintext;                   // to the HTTP/2 preface
  Reply tls;                         // to a TLS ClientHello
  Handshake handshake;
  Verdict grpc;
  Health health;
};

struct Lookup {
  enum class Kind { kNotAsked, kSilent, kFound, kNotFound, kFailed, kNoDescriptors };
  Kind kind = Kind::kNotAsked;
  std::string text;
  std::vector<Address> addresses;
};

struct Observation {
  Lookup lookup;
  std::vector<AddressObservation> addresses;
  // Where else the port is open, if the host is this machine.
  std::vector<Address> open_elsewhere;
};

}  // namespace redial::internal

#endif  // REDIAL_DIAGNOSIS_OBSERVATION_H_
