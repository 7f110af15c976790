#include "support/certificates.h"

#include <absl/strings/substitute.h>
#include <absl/time/clock.h>

namespace redial::test {
namespace {
constexpr const char* kNewKey = "-newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes";
}  // namespace

Authority::Authority(const std::string& name) {
  Shell(absl::Substitute("cd '$0' && openssl req -x509 $1 -subj /CN=$2 -keyout ca.key -out ca.pem",
                         directory_.Path(""), kNewKey, name));
}

std::string Authority::Issue(const std::string& names, const Request& request) {
  const std::string stem = "leaf" + std::to_string(++issued_);
  const auto date = [](absl::Duration from_now) {
    return absl::FormatTime("%Y%m%d%H%M%SZ", absl::Now() + from_now, absl::UTCTimeZone());
  };
  directory_.Write("index", "");
  directory_.Write("ca.cnf",
                   "[ca]\ndefault_ca=d\n[d]\ndatabase=index\nnew_certs_dir=.\nrand_serial="
                   "yes\ndefault_md=sha256\n"
                   "copy_extensions=copy\npolicy=p\n[p]\ncommonName=supplied\n");
  const std::string extensions =
      (names.empty() ? "" : " -addext 'subjectAltName=" + names + "'") +
      (request.usage.empty() ? "" : " -addext extendedKeyUsage=" + request.usage);
  Shell(absl::Substitute(
      "cd '$0' && openssl req -newkey $1 -nodes -subj '/CN=$2' $3 -keyout $4.key -out $4.csr && "
      "openssl ca -batch -notext -config ca.cnf -cert ca.pem -keyfile ca.key -startdate $5 "
      "-enddate $6 -in $4.csr -out $4.pem",
      directory_.Path(""), request.key, request.common_name, extensions, stem, date(request.from),
      date(request.until)));
  return directory_.Path(stem);
}

}  // namespace redial::test
