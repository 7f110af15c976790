#ifndef REDIAL_TLS_H_
#define REDIAL_TLS_H_

#include <string>

namespace redial {

// The files may be renewed while the connection is open: new connections use the current ones.
struct Tls {
  std::string ca_file;      // the roots to trust; empty: gRPC's default roots
  std::string cert_file;    // our certificate chain, for mutual TLS
  std::string key_file;     // its private key
  std::string server_name;  // the name to verify; empty: the host dialled
  // PEM text, each in place of its file.
  std::string ca_pem = {};
  std::string cert_pem = {};
  std::string key_pem = {};
};

}  // namespace redial

#endif  // REDIAL_TLS_H_
