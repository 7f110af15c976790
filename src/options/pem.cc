#include "options/pem.h"

#include <array>
#include <cerrno>
#include <cstdio>
#include <system_error>

#include <absl/strings/ascii.h>
#include <absl/strings/match.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_split.h>

#include "target/text.h"

#ifdef REDIAL_WITH_OPENSSL
#include "options/openssl.h"
#endif

namespace redial::internal {
namespace {

constexpr size_t kLargestFile = size_t{16} << 20;

absl::Status Bad(const char* field, const std::string& path, absl::string_view why) {
  return absl::InvalidArgumentError(absl::StrCat(field, " \"", Printable(path), "\": ", why));
}

// PEM is ASCII, so dropping every other byte undoes a byte order mark and UTF-16. Trimming the
// lines undoes other systems' line ends and the indentation of a YAML file.
std::string Tidy(const std::string& bytes) {
  std::string ascii;
  for (const char c : bytes) {
    if (absl::ascii_isprint(c) || absl::ascii_isspace(c)) ascii += c;
  }
  std::string pem;
  for (const absl::string_view line :
       absl::StrSplit(ascii, absl::ByAnyChar("\r\n"), absl::SkipWhitespace())) {
    absl::StrAppend(&pem, absl::StripAsciiWhitespace(line), "\n");
  }
  return pem;
}

absl::Status Read(const char* field, const std::string& path, const char* kind, std::string& pem) {
  if (path.empty()) return absl::OkStatus();
  if (absl::StrContains(path, "-----") || absl::StrContains(path, '\n')) {
    return absl::InvalidArgumentError(absl::StrCat(field, " holds PEM text: it must be a path"));
  }
  const std::unique_ptr<FILE, int (*)(FILE*)> file(std::fopen(path.c_str(), "re"), std::fclose);
  if (!file) return Bad(field, path, std::generic_category().message(errno));
  std::array<char, 4096> block;
  while (const size_t size = std::fread(block.data(), 1, block.size(), file.get())) {
    pem.append(block.data(), size);
    if (pem.size() > kLargestFile) return Bad(field, path, "the file is over 16 MiB");
  }
  if (std::ferror(file.get()) != 0) return Bad(field, path, std::generic_category().message(errno));
  pem = Tidy(pem);
  if (!absl::StrContains(pem, absl::StrCat(kind, "-----"))) {
    return Bad(field, path, absl::StrCat("the file holds no PEM ", absl::AsciiStrToLower(kind)));
  }
  return absl::OkStatus();
}

#ifdef REDIAL_WITH_OPENSSL
absl::Status CheckContents(const Tls& tls, const grpc::SslCredentialsOptions& pems) {
  if (!tls.ca_file.empty() && ParseCertificates(pems.pem_root_certs).empty()) {
    return Bad("tls.ca_file", tls.ca_file, "the certificate is damaged");
  }
  if (tls.cert_file.empty()) return absl::OkStatus();
  const std::vector<Owned<X509>> chain = ParseCertificates(pems.pem_cert_chain);
  if (chain.empty()) return Bad("tls.cert_file", tls.cert_file, "the certificate is damaged");
  const Owned<EVP_PKEY> key = ParseKey(pems.pem_private_key);
  if (!key) return Bad("tls.key_file", tls.key_file, "the key is damaged or needs a passphrase");
  const bool matches = X509_check_private_key(chain[0].get(), key.get()) == 1;
  ERR_clear_error();
  return matches ? absl::OkStatus()
                 : Bad("tls.key_file", tls.key_file, "this is not the key of tls.cert_file");
}
#endif

}  // namespace

absl::StatusOr<grpc::SslCredentialsOptions> ReadPemFiles(const Tls& tls) {
  grpc::SslCredentialsOptions pems;
  absl::Status status = Read("tls.ca_file", tls.ca_file, "CERTIFICATE", pems.pem_root_certs);
  status.Update(Read("tls.cert_file", tls.cert_file, "CERTIFICATE", pems.pem_cert_chain));
  status.Update(Read("tls.key_file", tls.key_file, "PRIVATE KEY", pems.pem_private_key));
#ifdef REDIAL_WITH_OPENSSL
  if (status.ok()) status = CheckContents(tls, pems);
#endif
  if (!status.ok()) return status;
  return pems;
}

}  // namespace redial::internal
