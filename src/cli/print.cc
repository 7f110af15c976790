#include "cli/print.h"

#include <absl/strings/match.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_format.h>

#include "diagnosis/json.h"

namespace redial::cli {
namespace {

using internal::Json;
using internal::OrNull;

Json ToJson(const Recipe& recipe) {
  Json json = {{"target", recipe.target}, {"options", Json::array()}, {"tls", nullptr}};
  for (const auto& [name, value] : recipe.arguments) {
    json["options"].push_back(
        Json::array({name, std::visit([](const auto& held) { return Json(held); }, value)}));
  }
  if (recipe.tls) {
    json["tls"] = {{"ca_file", OrNull(recipe.tls->ca_file)},
                   {"cert_file", OrNull(recipe.tls->cert_file)},
                   {"key_file", OrNull(recipe.tls->key_file)}};
  }
  return json;
}

}  // namespace

std::string ToJson(const Result& result) {
  Json json = internal::ToJson(result.diagnosis);
  json["grpc"] = result.recipe ? ToJson(*result.recipe) : Json();
  return internal::Dump(json);
}

std::string ToReport(const Diagnosis& diagnosis, bool colour) {
  const auto paint = [colour](const char* code, const std::string& text) {
    return colour ? absl::StrCat("\033[", code, "m", text, "\033[0m") : text;
  };
  std::string text = paint("1", diagnosis.target) + "\n";
  for (const AddressReport& report : diagnosis.addresses) {
    absl::StrAppend(&text, "  ", report.address, "\n");
    for (const Step& step : report.steps) {
      absl::StrAppendFormat(&text, "    %s %-8s %s\n",
                            step.ok ? paint("32", "ok  ") : paint("31", "FAIL"), step.name,
                            step.detail);
    }
  }
  if (!diagnosis.warning.empty()) {
    absl::StrAppend(&text, paint("1;33", "warning"), ": ", diagnosis.warning, "\n");
  }
  return diagnosis.cause
             ? absl::StrCat(text, paint("1;31", std::string(Name(*diagnosis.cause))), ": ",
                            diagnosis.hint, "\n")
             : absl::StrCat(text, paint("1;32", "ready"), ": ", diagnosis.address, "\n");
}

std::string HostOf(const std::string& address) {
  if (absl::StartsWith(address, "[")) return address.substr(1, address.find(']') - 1);
  const size_t colon = address.find(':');
  const bool is_host_port = colon == address.rfind(':') && !absl::StartsWith(address, "unix:") &&
                            !absl::StartsWith(address, "unix-abstract:") &&
                            !absl::StrContains(address, '/');
  return is_host_port ? address.substr(0, colon) : address;
}

}  // namespace redial::cli
