#include "diagnosis/channels.h"

#include <mutex>
#include <unordered_map>

#include <absl/strings/numbers.h>
#include <absl/strings/str_cat.h>
#include <grpc/grpc.h>
#include <grpc/support/alloc.h>
#include <grpcpp/create_channel.h>
#include <nlohmann/json.hpp>

#include "options/arguments.h"
#include "target/text.h"

namespace redial::internal {
namespace {

using nlohmann::json;
constexpr absl::string_view kMark = "?redial=";

// Channelz lists every channel in the process. Each is read once, so the cost stays linear.
struct Index {
  // Also held while making a channel: channelz lists one before it is fully constructed.
  std::mutex mutex;
  int64_t last_mark = 0;
  int64_t next_id = 0;
  std::unordered_map<int64_t, int64_t> ids;  // by mark; zero until seen
};

Index& TheIndex() {
  static auto* const kIndex = new Index;
  return *kIndex;
}

json Parse(char* text) {
  json parsed = json::parse(text != nullptr ? text : "{}", nullptr, /*allow_exceptions=*/false);
  gpr_free(text);
  return parsed.is_object() ? parsed : json::object();
}

int64_t Number(absl::string_view text) {
  int64_t number = 0;
  return absl::SimpleAtoi(text, &number) ? number : 0;
}

std::string Text(const json& value) { return value.is_string() ? value.get<std::string>() : ""; }

int64_t FindId(int64_t mark) {
  Index& index = TheIndex();
  const std::lock_guard lock(index.mutex);
  while (index.ids[mark] == 0) {
    const int64_t start = index.next_id;
    json page = Parse(grpc_channelz_get_top_channels(start));
    for (json& channel : page["channel"]) {
      const int64_t id = Number(Text(channel["ref"]["channelId"]));
      index.next_id = std::max(index.next_id, id + 1);
      const std::string target = Text(channel["data"]["target"]);
      const size_t at = target.rfind(kMark.data());
      if (at == std::string::npos) continue;
      const auto entry = index.ids.find(Number(target.substr(at + kMark.size())));
      if (entry != index.ids.end()) entry->second = id;
    }
    if (index.next_id == start) break;
  }
  return index.ids[mark];
}

// "ipv4:127.0.0.1:80" or "ipv6:%5B::1%5D:80"
std::optional<Address> ParseSubchannelTarget(const std::string& target) {
  const std::string decoded = PercentDecode(target.substr(target.find(':') + 1));
  const auto [host, port] = SplitHostPort(decoded);
  return Address::FromIp(host, static_cast<int>(Number(port.value_or(""))));
}

}  // namespace

std::shared_ptr<grpc::Channel> MakeChannel(
    const Plan& plan, const std::string& uri,
    std::unique_ptr<grpc::experimental::ClientInterceptorFactoryInterface> first) {
  InterceptorFactories factories;
  if (plan.options.interceptors) factories = plan.options.interceptors();
  factories.insert(factories.begin(), std::move(first));
  factories.erase(std::remove(factories.begin(), factories.end(), nullptr), factories.end());
  const grpc::ChannelArguments arguments = MakeArguments(plan);
  const std::lock_guard lock(TheIndex().mutex);
  return grpc::experimental::CreateCustomChannelWithInterceptors(uri, plan.credentials, arguments,
                                                                 std::move(factories));
}

PeerFinder::PeerFinder(const Route& route) : uri_(route.uri) {
  if (route.addresses.size() == 1) only_ = route.addresses[0];
  if (only_ || route.proxy || route.authority.empty()) return;
  Index& index = TheIndex();
  const std::lock_guard lock(index.mutex);
  mark_ = ++index.last_mark;
  index.ids[mark_] = 0;
  absl::StrAppend(&uri_, kMark, mark_);
}

PeerFinder::~PeerFinder() {
  const std::lock_guard lock(TheIndex().mutex);
  TheIndex().ids.erase(mark_);
}

std::optional<Address> PeerFinder::Find() const {
  if (mark_ == 0) return only_;
  json channel = Parse(grpc_channelz_get_channel(FindId(mark_)));
  for (json& reference : channel["channel"]["subchannelRef"]) {
    json subchannel = Parse(grpc_channelz_get_subchannel(Number(Text(reference["subchannelId"]))));
    json& data = subchannel["subchannel"]["data"];
    if (data["state"]["state"] == "READY") return ParseSubchannelTarget(Text(data["target"]));
  }
  return std::nullopt;
}

}  // namespace redial::internal
