#ifndef REDIAL_TESTS_SUPPORT_CERTIFICATES_H_
#define REDIAL_TESTS_SUPPORT_CERTIFICATES_H_

#include <string>

#include "support/testing.h"

namespace redial::test {

// A certificate authority, made with the openssl command.
class Authority {
 public:
  struct Request {
    std::string common_name = "leaf";
    absl::Duration from = -absl::Hours(48);  // counted from now
    absl::Duration until = absl::Hours(48);
    std::string usage;  // such as "clientAuth"
    std::string key = "ec -pkeyopt ec_paramgen_curve:P-256";
  };

  explicit Authority(const std::string& name = "test-ca");

  std::string file() const { return directory_.Path("ca.pem"); }
  // `names` is like "DNS:localhost,IP:127.0.0.1". Gives a path, less ".pem" and ".key".
  std::string Issue(const std::string& names, const Request& request);
  std::string Issue(const std::string& names) { return Issue(names, Request()); }

 private:
  TempDirectory directory_;
  int issued_ = 0;
};

}  // namespace redial::test

#endif  // REDIAL_TESTS_SUPPORT_CERTIFICATES_H_
