#include <cstdint>

#include <absl/strings/match.h>
#include <absl/strings/str_split.h>

#include "require.h"
#include "route/route.h"

// The input is a target, a proxy and a no_proxy list, one to a line.
extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  using redial::internal::ParseTarget;
  using redial::internal::Target;
  std::vector<std::string> lines =
      absl::StrSplit(absl::string_view(reinterpret_cast<const char*>(data), size), '\n');
  lines.resize(3);
  const auto target = ParseTarget(lines[0]);
  if (!target.ok()) {
    RequirePrintable(target.status().message(), 800);
    return 0;
  }
  RequirePrintable(target->text, 330);
  if (target->kind == Target::Kind::kHost) {
    const auto again = ParseTarget(target->text);
    Require(again.ok() && again->text == target->text);
  }
  redial::internal::RouteRules rules;
  rules.proxy.variables = [&](const char* name) {
    return lines[absl::StartsWith(name, "no_") ? 2 : 1];
  };
  const redial::internal::Route route = MakeRoute(*target, rules);
  RequirePrintable(route.proxy_note, 500);
  Require(!route.uri.empty() && !(route.local && route.proxy));
  for (size_t i = route.first_fallback; i < route.addresses.size(); ++i) {
    Require(route.addresses[i].is_loopback());
  }
  if (target->kind == Target::Kind::kUnix) {
    const auto again = ParseTarget(route.uri);
    Require(again.ok() && again->addresses == target->addresses);
  }
  return 0;
}
