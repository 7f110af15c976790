#ifdef REDIAL_WITH_OPENSSL

#include "tls/x509_facts.h"

#include <arpa/inet.h>

#include <array>
#include <ctime>

#include <absl/strings/str_cat.h>
#include <absl/time/clock.h>
#include <openssl/x509v3.h>

#include "route/text.h"
#include "tls/server_name.h"

namespace redial::internal {
namespace {

constexpr size_t kLongestName = 255;
constexpr size_t kLongestIssuer = 120;

std::string Describe(const X509_NAME* name) {
  const Owned<BIO> bio(BIO_new(BIO_s_mem()));
  X509_NAME_print_ex(bio.get(), name, 0, XN_FLAG_RFC2253);
  return Printable(Drain(bio.get()), kLongestIssuer);
}

absl::Time ToTime(const ASN1_TIME* time) {
  std::tm parts{};
  ASN1_TIME_to_tm(time, &parts);
  return absl::FromTM(parts, absl::UTCTimeZone());
}

std::string Describe(absl::Time time) {
  return absl::FormatTime("%Y-%m-%d %H:%M UTC", time, absl::UTCTimeZone());
}

// If `certificate` is expired or not yet valid, records that in `worst`, unless `worst` already has
// a fault that will last at least as long. `is_first` is true for the leaf.
void CheckDates(X509* certificate, bool is_first, std::optional<BadDate>& worst) {
  // Use std::time(), because OpenSSL checks a certificate's dates against that clock.
  const absl::Time now = absl::FromTimeT(std::time(nullptr));
  const absl::Time from = ToTime(X509_get0_notBefore(certificate));
  const absl::Time until = ToTime(X509_get0_notAfter(certificate));
  if (from <= now && now < until) return;
  BadDate date = now < from ? BadDate{"is not valid until " + Describe(from), from - now}
                            : BadDate{"expired on " + Describe(until)};
  if (!is_first) {
    date.authority = Describe(X509_get_subject_name(certificate));
    date.is_root =
        X509_NAME_cmp(X509_get_subject_name(certificate), X509_get_issuer_name(certificate)) == 0;
  }
  if (!worst || date.valid_in > worst->valid_in) worst = date;
}

absl::string_view Bytes(const ASN1_STRING* text) {
  return {reinterpret_cast<const char*>(ASN1_STRING_get0_data(text)),
          static_cast<size_t>(ASN1_STRING_length(text))};
}

void ReadAltNames(X509* leaf, Certificate& certificate) {
  auto* all =
      static_cast<GENERAL_NAMES*>(X509_get_ext_d2i(leaf, NID_subject_alt_name, nullptr, nullptr));
  certificate.has_alt_names = sk_GENERAL_NAME_num(all) > 0;
  for (int i = 0; i < sk_GENERAL_NAME_num(all); ++i) {
    const GENERAL_NAME* name = sk_GENERAL_NAME_value(all, i);
    if (name->type == GEN_DNS)
      certificate.alt_names.push_back(Printable(Bytes(name->d.dNSName), kLongestName));
    if (name->type != GEN_IPADD) continue;
    const absl::string_view ip = Bytes(name->d.iPAddress);
    std::array<char, INET6_ADDRSTRLEN> text{};
    if (ip.size() != 4 && ip.size() != 16) continue;
    certificate.alt_names.emplace_back(
        inet_ntop(ip.size() == 4 ? AF_INET : AF_INET6, ip.data(), text.data(), text.size()));
  }
  GENERAL_NAMES_free(all);
}

bool HasSubject(const std::vector<Owned<X509>>& certificates, const X509_NAME* name) {
  return std::any_of(certificates.begin(), certificates.end(), [&](const Owned<X509>& one) {
    return X509_NAME_cmp(X509_get_subject_name(one.get()), name) == 0;
  });
}

}  // namespace

std::string Drain(BIO* bio) {
  std::string bytes(BIO_ctrl_pending(bio), '\0');
  BIO_read(bio, bytes.data(), static_cast<int>(bytes.size()));
  return bytes;
}

Certificate DescribeCertificate(X509* leaf, const std::string& server_name) {
  Certificate certificate;
  certificate.issuer = Describe(X509_get_issuer_name(leaf));
  const X509_NAME* subject = X509_get_subject_name(leaf);
  if (const int index = X509_NAME_get_index_by_NID(X509_get_subject_name(leaf), NID_commonName, -1);
      index >= 0) {
    certificate.common_name = Printable(
        Bytes(X509_NAME_ENTRY_get_data(X509_NAME_get_entry(subject, index))), kLongestName);
  }
  ReadAltNames(leaf, certificate);
  certificate.name_matches = MatchesServerName(certificate, server_name);
  return certificate;
}

void AddFault(X509_STORE_CTX* verification, const std::vector<Owned<X509>>& roots,
              Certificate& certificate) {
  X509* current = X509_STORE_CTX_get_current_cert(verification);
  switch (const int error = X509_STORE_CTX_get_error(verification)) {
    case X509_V_ERR_CERT_HAS_EXPIRED:
    case X509_V_ERR_CERT_NOT_YET_VALID:
      return CheckDates(current, X509_STORE_CTX_get_error_depth(verification) == 0,
                        certificate.bad_date);
    case X509_V_ERR_DEPTH_ZERO_SELF_SIGNED_CERT:
    case X509_V_ERR_UNABLE_TO_GET_ISSUER_CERT:
    case X509_V_ERR_UNABLE_TO_GET_ISSUER_CERT_LOCALLY:
    case X509_V_ERR_UNABLE_TO_VERIFY_LEAF_SIGNATURE:
    case X509_V_ERR_SELF_SIGNED_CERT_IN_CHAIN:
    case X509_V_ERR_CERT_SIGNATURE_FAILURE:
      certificate.unknown_issuer = true;
      certificate.self_signed |= error == X509_V_ERR_DEPTH_ZERO_SELF_SIGNED_CERT;
      certificate.namesake_root |= HasSubject(roots, X509_get_issuer_name(current));
      // The issuer that was not found.
      certificate.issuer = Describe(X509_get_issuer_name(current));
      return;
    case X509_V_ERR_INVALID_PURPOSE:
      certificate.wrong_usage |= X509_STORE_CTX_get_error_depth(verification) == 0;
      if (certificate.other_flaw.empty())
        certificate.other_flaw = X509_verify_cert_error_string(error);
      return;
    case X509_V_ERR_EE_KEY_TOO_SMALL:
    case X509_V_ERR_CA_KEY_TOO_SMALL:
    case X509_V_ERR_CA_MD_TOO_WEAK:
      certificate.weakness = X509_verify_cert_error_string(error);
      return;
    default:
      certificate.other_flaw = X509_verify_cert_error_string(error);
  }
}

OwnCertificate DescribeOwn(const std::vector<Owned<X509>>& chain,
                           const STACK_OF(X509_NAME) * wanted) {
  constexpr int kMostIssuersShown = 3;
  OwnCertificate own;
  for (const Owned<X509>& link : chain) CheckDates(link.get(), link == chain[0], own.bad_date);
  own.wrong_usage = X509_check_purpose(chain[0].get(), X509_PURPOSE_SSL_CLIENT, 0) == 0;
  own.issuer = Describe(X509_get_issuer_name(chain.back().get()));
  std::string listed;
  for (int i = 0; i < sk_X509_NAME_num(wanted); ++i) {
    const X509_NAME* name = sk_X509_NAME_value(wanted, i);
    if (HasSubject(chain, name) ||
        X509_NAME_cmp(X509_get_issuer_name(chain.back().get()), name) == 0)
      return own;
    if (i < kMostIssuersShown)
      absl::StrAppend(&listed, i == 0 ? "\"" : " or \"", Describe(name), "\"");
  }
  own.wanted_issuers = listed;
  return own;
}

}  // namespace redial::internal

#endif
