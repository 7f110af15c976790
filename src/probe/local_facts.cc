#include "probe/local_facts.h"

#include <resolv.h>

#include <fstream>
#include <map>
#include <set>

#include <absl/strings/match.h>
#include <absl/strings/numbers.h>
#include <absl/strings/str_join.h>
#include <absl/strings/str_split.h>

#include "dial/listeners.h"
#include "dial/tcp_dial.h"
#include "route/text.h"
#include "runtime/process.h"

namespace redial::internal {
namespace {

// A firewall rule on this machine can redirect a remote address to a closed local port.
// RefusesInPlaceOf() tests for such a rule by connecting to the address once more. If there is no
// rule, that extra connect reaches the remote host. To spare the host, a negative result is
// remembered for up to this long.
constexpr absl::Duration kTestForRedirectionEvery = absl::Minutes(1);

std::string SearchList() {
  struct __res_state state {};
  if (res_ninit(&state) != 0) return "";
  const std::string list =
      absl::StrJoin(state.dnsrch, std::find(state.dnsrch, state.dnsrch + MAXDNSRCH, nullptr), ", ");
  res_nclose(&state);
  return Printable(list);
}

// The kernel's counters for this network namespace: a line of names, and a line of values.
std::map<std::string, int64_t> TcpCounters() {
  std::ifstream file("/proc/thread-self/net/snmp");
  std::string names;
  std::string values;
  while (std::getline(file, names) && std::getline(file, values) &&
         !absl::StartsWith(names, "Tcp:")) {
  }
  const std::vector<std::string> keys = absl::StrSplit(names, ' ');
  const std::vector<std::string> numbers = absl::StrSplit(values, ' ');
  std::map<std::string, int64_t> counters;
  for (size_t i = 0; i < std::min(keys.size(), numbers.size()); ++i) {
    if (int64_t number = 0; absl::SimpleAtoi(numbers[i], &number)) counters[keys[i]] = number;
  }
  return counters;
}

// Whether this machine itself refuses connections to the remote `address`, as when a firewall rule
// redirects them to a closed local port. Reading the rules takes privileges. But a refusal that
// comes at once, while this machine's count of sent resets goes up, came from this machine.
bool RefusesInPlaceOf(const Address& address) {
  static auto* const kNotRedirected = new std::set<std::string>;
  static Time forget_at;
  if (Now() >= forget_at) {
    kNotRedirected->clear();
    forget_at = Now() + kTestForRedirectionEvery;
  }
  if (address.family() == AF_UNIX || kNotRedirected->count(address.ToString()) > 0) return false;
  const int64_t before = IsOwnAddress(address) ? 0 : TcpCounters()["OutRsts"];
  const bool redirected = before > 0 &&
                          TcpDial(address, /*tests_port_only=*/true).Poll() == ECONNREFUSED &&
                          TcpCounters()["OutRsts"] == before + 1;
  if (!redirected) kNotRedirected->insert(address.ToString());
  return redirected;
}

}  // namespace

LocalFacts ReadLocalFacts(const Observation& seen) {
  LocalFacts facts;
  facts.descriptor_limit = DescriptorLimit();
  std::vector<Address> refused;
  std::vector<Address> silent;
  for (const AddressObservation& one : seen.addresses) {
    if (!one.address) continue;
    if (one.connect_error == ECONNREFUSED) refused.push_back(*one.address);
    if (!one.connect_error) silent.push_back(*one.address);
  }
  facts.queue_full = HasFullQueue(silent);
  facts.open_elsewhere = OpenElsewhere(refused);
  if (!refused.empty() && RefusesInPlaceOf(refused[0])) facts.redirected = refused[0];
  if (seen.addresses.empty() || !seen.addresses[0].address) facts.search_list = SearchList();
  return facts;
}

}  // namespace redial::internal
