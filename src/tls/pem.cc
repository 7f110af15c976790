#include "tls/pem.h"

#include <fcntl.h>
#include <poll.h>

#include <array>
#include <cerrno>
#include <system_error>

#include <absl/strings/ascii.h>
#include <absl/strings/match.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_split.h>
#include <absl/strings/strip.h>

#include "route/text.h"
#include "runtime/system.h"

#ifdef REDIAL_WITH_OPENSSL
#include "tls/openssl.h"
#endif

namespace redial::internal {
namespace {

#ifdef REDIAL_WITH_OPENSSL
// OpenSSL's clean-up at exit would free memory that a handshake may still be using. The clean-up
// can be turned off only by the first call into OpenSSL, so this runs ahead of the program's own
// code.
constexpr int kEarliestPriority = 101;
[[gnu::constructor(kEarliestPriority)]] void KeepOpenSslAtExit() {
  OPENSSL_init_crypto(OPENSSL_INIT_NO_ATEXIT, nullptr);
#ifdef REDIAL_HAS_OWN_OPENSSL
  // This build has its own copy of OpenSSL. Do not load the machine's OpenSSL configuration,
  // because that, and the modules that it names, are meant for the system's copy.
  OPENSSL_init_crypto(OPENSSL_INIT_NO_LOAD_CONFIG, nullptr);
#endif
}
#endif

// Where one TLS input comes from. There are three inputs: the root certificates, the certificate
// chain and the private key. The user gives each one either as a file's `path` or as PEM `text`.
struct Source {
  std::string Field() const { return absl::StrCat("tls.", stem, path.empty() ? "_pem" : "_file"); }
  absl::Status Error(absl::string_view why) const {
    return absl::InvalidArgumentError(
        absl::StrCat(Field(), path.empty() ? "" : " \"" + Printable(path) + "\"", ": ", why));
  }

  const char* stem;
  const char* label;  // the label of the PEM block that this source must hold
  const std::string& path;
  const std::string& text;
};

Source Roots(const Tls& tls) { return {"ca", "CERTIFICATE", tls.ca_file, tls.ca_pem}; }
Source Chain(const Tls& tls) { return {"cert", "CERTIFICATE", tls.cert_file, tls.cert_pem}; }
Source Key(const Tls& tls) { return {"key", "PRIVATE KEY", tls.key_file, tls.key_pem}; }

// Normalizes PEM text. PEM is ASCII, so dropping all bytes that are not ASCII text removes a byte
// order mark and decodes UTF-16. Trimming the lines removes other systems' line ends and the
// indentation of a YAML file.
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

size_t Count(const std::string& text, const std::string& part) {
  size_t count = 0;
  for (size_t at = text.find(part); at != std::string::npos; at = text.find(part, at + 1)) ++count;
  return count;
}

// Whether the last line is a truncated BEGIN or END line. `pem` must have been through Tidy().
bool IsCutInAMarker(absl::string_view pem) {
  absl::ConsumeSuffix(&pem, "\n");
  const absl::string_view line = pem.substr(pem.rfind('\n') + 1);
  return absl::StartsWith(line, "-") &&
         !(absl::StartsWith(line, "-----END") && absl::EndsWith(line, "-----"));
}

// Reads a file or a pipe into `bytes`. The path is opened with O_NONBLOCK, so open() does not hang
// on a pipe that has no writer yet. poll() reports neither data nor end-of-file for such a pipe.
// The loop therefore waits for a writer, until `deadline`.
absl::Status ReadFile(const Source& source, Time deadline, std::string& bytes) {
  if (absl::StrContains(source.path, "-----") || absl::StrContains(source.path, '\n')) {
    return absl::InvalidArgumentError(source.Field() + " holds PEM text: it must be a path");
  }
  const Fd file(open(source.path.c_str(), O_RDONLY | O_NONBLOCK | O_CLOEXEC));
  if (!file) return source.Error(std::generic_category().message(errno));
  std::array<char, 16384> block;
  while (bytes.size() <= kLargestPem) {
    pollfd readable{file.get(), POLLIN, 0};
    const absl::Duration left = std::max(deadline - Now(), absl::ZeroDuration());
    const int ready = poll(&readable, 1, static_cast<int>(absl::ToInt64Milliseconds(left)));
    if (ready == 0) return source.Error("nothing finished writing to this pipe in time");
    const ssize_t size = ready < 0 ? ready : read(file.get(), block.data(), block.size());
    if (size == 0) break;
    if (size > 0) {
      bytes.append(block.data(), size);
    } else if (errno != EINTR && errno != EAGAIN) {
      return source.Error(std::generic_category().message(errno));
    }
  }
  return absl::OkStatus();
}

absl::Status Read(const Source& source, Time deadline, std::string& pem) {
  if (source.path.empty() && source.text.empty()) return absl::OkStatus();
  pem = source.text;
  if (!source.path.empty()) {
    if (absl::Status status = ReadFile(source, deadline, pem); !status.ok()) return status;
  }
  if (pem.size() > kLargestPem) return source.Error("it is over 16 MiB");
  pem = Tidy(pem);
  // Count the BEGIN and END lines that have this label. Each PEM block has one of each.
  const size_t lines = Count(pem, absl::StrCat(source.label, "-----"));
  if (lines < 2) {
    const bool may_be_path = source.path.empty() && Count(pem, "\n") == 1 && lines == 0;
    return source.Error(absl::StrCat("it holds no PEM ", absl::AsciiStrToLower(source.label),
                                     may_be_path ? "; give a file's contents, not its name" : ""));
  }
  if (lines > 2 * kMostCertificates) {
    return source.Error(absl::StrCat("it holds over ", kMostCertificates, " certificates"));
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<Pems> ReadPems(const Tls& tls, absl::Duration limit) {
  Pems pems;
  const Time deadline = Now() + limit;
  absl::Status status = Read(Roots(tls), deadline, pems.roots);
  status.Update(Read(Chain(tls), deadline, pems.chain));
  status.Update(Read(Key(tls), deadline, pems.key));
  if (!status.ok()) return status;
  return pems;
}

absl::Status CheckWhole(const Tls& tls, const Pems& pems) {
  for (const auto& [source, pem] :
       {std::pair(Roots(tls), &pems.roots), std::pair(Chain(tls), &pems.chain),
        std::pair(Key(tls), &pems.key)}) {
    if (Count(*pem, "-----BEGIN") != Count(*pem, "-----END") || IsCutInAMarker(*pem)) {
      return source.Error("it ends in the middle of a PEM block");
    }
  }
  return absl::OkStatus();
}

#ifdef REDIAL_WITH_OPENSSL
absl::Status CheckPems(const Tls& tls, const Pems& pems) {
  if (!OpenSslWorks()) return absl::OkStatus();
  if (!pems.roots.empty() && ParseCertificates(pems.roots, /*most=*/1).empty()) {
    return Roots(tls).Error("the certificate is damaged");
  }
  if (pems.chain.empty()) return absl::OkStatus();
  const std::vector<Owned<X509>> chain = ParseCertificates(pems.chain, /*most=*/1);
  if (chain.empty()) return Chain(tls).Error("the certificate is damaged");
  const Owned<EVP_PKEY> key = ParseKey(pems.key);
  if (!key) return Key(tls).Error("the key is damaged or needs a passphrase");
  const bool matches = X509_check_private_key(chain[0].get(), key.get()) == 1;
  ERR_clear_error();
  return matches ? absl::OkStatus()
                 : Key(tls).Error("this is not the key of " + Chain(tls).Field());
}
#else
absl::Status CheckPems(const Tls& /*tls*/, const Pems& /*pems*/) { return absl::OkStatus(); }
#endif

}  // namespace redial::internal
