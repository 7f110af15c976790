#include "diagnosis/print.h"

#include <algorithm>
#include <cstdlib>

#include <absl/strings/match.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_format.h>

#include "route/route.h"

namespace redial::internal {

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

std::vector<std::string> FindDetours(const Diagnosis& ready) {
  std::vector<std::string> detours;
  const absl::StatusOr<Target> target = ParseTarget(ready.target);
  if (!target.ok() || target->kind == Target::Kind::kUnix || target->kind == Target::Kind::kOther)
    return detours;
  RouteRules rules;
  rules.fallback = false;
  rules.localhost = LocalhostAddresses();
  rules.proxy.variables = [](const char* name) {
    const char* value = std::getenv(name);
    return value != nullptr ? std::optional<std::string>(value) : std::nullopt;
  };
  const Route own = MakeRoute(*target, rules);
  const auto answered = [&](const Address& address) { return address.ToString() == ready.address; };
  if (own.localhost && std::none_of(own.addresses.begin(), own.addresses.end(), answered)) {
    detours.push_back(absl::StrCat("The server answers on ", ready.address,
                                   ", where a plain gRPC channel to ", ready.target,
                                   " may not find it. Have the command dial $REDIAL_ADDRESS."));
  }
  if (const auto proxy = own.local ? FindProxy(target->host, rules.proxy) : std::nullopt) {
    detours.push_back(absl::StrCat("A plain gRPC channel to ", ready.target,
                                   " would go through the proxy in ", proxy->variable,
                                   ", which redial passed by. Add ", HostOf(ready.address), " to ",
                                   proxy->exemption, "."));
  }
  return detours;
}

Json ToPairs(const Arguments& arguments) {
  Json pairs = Json::array();
  for (const auto& [name, value] : arguments)
    pairs.push_back(
        Json::array({name, std::visit([](const auto& held) { return Json(held); }, value)}));
  return pairs;
}

Json RecipeToJson(const std::string& target, const Arguments& arguments,
                  const std::optional<Tls>& tls) {
  Json json = {{"target", target}, {"options", ToPairs(arguments)}, {"tls", nullptr}};
  if (tls) {
    json["tls"] = {{"ca_file", OrNull(tls->ca_file)},
                   {"cert_file", OrNull(tls->cert_file)},
                   {"key_file", OrNull(tls->key_file)}};
  }
  return json;
}

}  // namespace redial::internal
