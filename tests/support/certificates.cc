#include "support/certificates.h"

#include <absl/strings/substitute.h>

namespace redial::test {
namespace {
constexpr const char* kNewKey = "-newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes";
}  // namespace

Authority::Authority(const std::string& name) {
  Shell(absl::Substitute("cd '$0' && openssl req -x509 $1 -subj /CN=$2 -keyout ca.key -out ca.pem",
                         directory_.Path(""), kNewKey, name));
}

std::string Authority::Issue(const std::string& names, int days) {
  const std::string stem = "leaf" + std::to_string(++issued_);
  Shell(absl::Substitute(
      "cd '$0' && openssl req $1 -subj /CN=$2 -addext subjectAltName=$3 -keyout $2.key | "
      "openssl x509 -req -days $4 -copy_extensions copy -CA ca.pem -CAkey ca.key -out $2.pem",
      directory_.Path(""), kNewKey, stem, names, days));
  return directory_.Path(stem);
}

}  // namespace redial::test
