#include <sys/stat.h>

#include <cmath>
#include <fstream>
#include <future>

#include <absl/strings/str_replace.h>

#include "grpc/channel_arguments.h"
#include "grpc/channel_maker.h"
#include "options/arguments.h"
#include "support/certificates.h"
#include "tls/pem.h"

namespace redial::test {
namespace {

using internal::FindArgument;

std::string Refusal(const std::function<void(Options&)>& spoil) {
  Options options;
  spoil(options);
  const absl::Status status = Connection::Open("127.0.0.1:1", options).status();
  EXPECT_TRUE(absl::IsInvalidArgument(status)) << status;
  return Message(status);
}

#define EXPECT_REFUSED(change, text) \
  EXPECT_THAT(Refusal([&](Options& options) { options.change; }), HasSubstr(text))

TEST(Options, BadValueIsRefusedByFieldAndValue) {
  EXPECT_REFUSED(timeout = Seconds(-1), "timeout is -1s");
  EXPECT_REFUSED(outage_timeout = -absl::InfiniteDuration(), "outage_timeout is -inf");
  EXPECT_REFUSED(attempt_timeout = Seconds(0), "attempt_timeout is 0");
  EXPECT_REFUSED(dead_peer_timeout = Seconds(0), "dead_peer_timeout is 0");
  EXPECT_REFUSED(max_attempts = -2, "max_attempts is -2");
  EXPECT_REFUSED(backoff.emplace().initial = Seconds(0), "backoff.initial is 0");
  EXPECT_REFUSED(backoff.emplace().max = Milliseconds(1), "backoff.max is 1ms");
  EXPECT_REFUSED(backoff.emplace().max = absl::InfiniteDuration(), "backoff.max is inf");
  EXPECT_REFUSED(backoff.emplace().multiplier = 0.5, "backoff.multiplier is 0.5");
  EXPECT_REFUSED(backoff.emplace().multiplier = std::nan(""), "backoff.multiplier is nan");
  EXPECT_REFUSED(backoff.emplace().jitter = std::nan(""), "backoff.jitter is nan");
  EXPECT_REFUSED(backoff.emplace().jitter = 1.5, "backoff.jitter is 1.5");
  EXPECT_REFUSED(max_send_message_bytes = -1, "max_send_message_bytes is -1");
  EXPECT_REFUSED(max_receive_message_bytes = 0, "max_receive_message_bytes is 0");
  EXPECT_REFUSED(keepalive.emplace().interval = Seconds(0), "keepalive.interval is 0");
  EXPECT_REFUSED(health_service = "a\nb", "health_service is \"a\\nb\"");
  EXPECT_REFUSED(follow_health = true, "health_service is unset");
  EXPECT_REFUSED(call_credentials = grpc::AccessTokenCredentials("token"), "needs TLS");
  EXPECT_REFUSED(tls.emplace().ca_pem = "not PEM", "tls.ca_pem: it holds no PEM certificate");
  EXPECT_REFUSED(tls.emplace().key_pem = "key", "tls.cert_pem is empty");
  EXPECT_REFUSED(tls.emplace().server_name = "a b", "tls.server_name is \"a b\"");
}

TEST(Options, BadPemFileIsRefused) {
  Authority authority;
  const std::string one = authority.Issue("DNS:one");
  const std::string two = authority.Issue("DNS:two");
  EXPECT_REFUSED(tls.emplace().ca_file = "/none.pem", "tls.ca_file \"/none.pem\": No such file");
  EXPECT_REFUSED(tls.emplace().ca_file = "/", "Is a directory");
  EXPECT_REFUSED(tls.emplace().ca_file = "/dev/zero", "over 16 MiB");
  EXPECT_REFUSED(tls.emplace().ca_file = one + ".key", "no PEM certificate");
  EXPECT_REFUSED(tls.emplace().cert_file = one + ".pem", "tls.key_file is empty");
  EXPECT_THAT(Refusal([&](Options& options) {
                options.tls = {"", one + ".pem", ReadFile(one + ".key"), ""};
              }),
              AllOf(HasSubstr("must be a path"), Not(HasSubstr("PRIVATE"))));
#ifdef REDIAL_WITH_OPENSSL
  EXPECT_REFUSED(tls = (Tls{"", one + ".pem", two + ".key", ""}), "not the key of tls.cert_file");
  Shell("openssl pkey -aes128 -passout pass:x -in " + one + ".key -out " + two + ".key");
  EXPECT_REFUSED(tls = (Tls{"", one + ".pem", two + ".key", ""}), "passphrase");
#endif
}

TEST(Options, WhatIsPastALimitIsRefusedByThatLimit) {
  const Authority authority;
  std::string roots;
  for (size_t n = 0; n <= internal::kMostCertificates; ++n) roots += ReadFile(authority.file());
  EXPECT_REFUSED(tls.emplace().ca_pem = roots, "over 2000 certificates");
  EXPECT_REFUSED(service_config = std::string(500000, '['), "nested over 64 levels");
  EXPECT_REFUSED(channel_arguments.SetServiceConfigJSON(std::string(2 << 20, ' ')), "over 1 MiB");
  std::string list = "ipv4:";
  for (int port = 1; port <= 1000; ++port) list += "127.0.0.1:" + std::to_string(port) + ",";
  EXPECT_TRUE(ValidateTarget(list).ok());
  EXPECT_THAT(Message(ValidateTarget(list + "127.0.0.2:1")), HasSubstr("at most 1000 addresses"));
  EXPECT_THAT(Message(ValidateTarget(std::string(1 << 20, 'a'))),
              HasSubstr("the limit is 65536 bytes"));
  EXPECT_THAT(Message(ConnectAll(std::vector<std::string>(100001, "127.0.0.1:1")).status()),
              HasSubstr("the limit is 100000"));
}

TEST(Options, PipeIsReadOnceItHasAWriterAndRefusedIfItGetsNone) {
  const Authority authority;
  const TempDirectory directory;
  Tls tls;
  tls.ca_file = directory.Path("pipe");
  ASSERT_EQ(mkfifo(tls.ca_file.c_str(), 0600), 0);
  EXPECT_THAT(Message(internal::ReadPems(tls, Milliseconds(10)).status()), HasSubstr("pipe"));
  const auto writing = std::async(
      std::launch::async, [&] { std::ofstream(tls.ca_file) << ReadFile(authority.file()); });
  EXPECT_EQ(internal::ReadPems(tls, kPatience).value().roots, ReadFile(authority.file()));
}

TEST(Options, PemFileIsReadHoweverItWasSaved) {
  const Authority authority;
  const TempDirectory directory;
  const std::string clean = ReadFile(authority.file());
  std::string utf16 = "\xFF\xFE";
  for (const char c : clean) utf16 += {c, '\0'};
  for (const std::string& saved :
       {"\xEF\xBB\xBF" + clean, absl::StrReplaceAll(clean, {{"\n", "\r\n"}}), utf16,
        absl::StrReplaceAll(clean, {{"\n", " \n\n    "}}), clean.substr(0, clean.size() - 1)}) {
    Options options;
    options.tls.emplace().ca_file = directory.Write("ca.pem", saved);
    EXPECT_EQ(internal::ReadPems(*options.tls, kPatience).value().roots, clean);
  }
}

std::shared_ptr<const internal::Plan> PlanFor(const Options& options) {
  return internal::MakePlan("[::1]:1", options, internal::Syntax::kStrict).value();
}

internal::Arguments Merged(const Options& options) {
  return internal::ReadArguments(internal::WithChanges(
      options.channel_arguments, MakeArguments(*PlanFor(options), internal::DialTiming::kHandOff)));
}

TEST(Options, ChannelArgumentsWinExceptWhereRedialNeedsItsOwn) {
  Options options;
  options.max_send_message_bytes = 5;
  options.service_config = "{}";
  options.channel_arguments.SetMaxSendMessageSize(7);
  options.channel_arguments.SetServiceConfigJSON("{ }");
  options.channel_arguments.SetInt(GRPC_ARG_ENABLE_HTTP_PROXY, 1);
  options.channel_arguments.SetInt(GRPC_ARG_MIN_RECONNECT_BACKOFF_MS, 1);
  const internal::Arguments merged = Merged(options);
  EXPECT_EQ(FindArgument<int>(merged, GRPC_ARG_MAX_SEND_MESSAGE_LENGTH), 7);
  EXPECT_EQ(FindArgument<std::string>(merged, GRPC_ARG_SERVICE_CONFIG), "{ }");
  EXPECT_EQ(FindArgument<int>(merged, GRPC_ARG_MAX_RECEIVE_MESSAGE_LENGTH), 2147483647);
  EXPECT_EQ(FindArgument<int>(merged, GRPC_ARG_ENABLE_HTTP_PROXY), 0);
  EXPECT_GT(FindArgument<int>(merged, GRPC_ARG_MIN_RECONNECT_BACKOFF_MS), 20000);
  EXPECT_EQ(FindArgument<std::string>(merged, GRPC_ARG_DEFAULT_AUTHORITY), "[::1]:1");
  EXPECT_EQ(FindArgument<int>(internal::ReadArguments(options.channel_arguments),
                              GRPC_ARG_ENABLE_HTTP_PROXY),
            1);
}

TEST(Options, ProgramsOwnReconnectBackoffBecomesRedials) {
  Options options;
  options.channel_arguments.SetInt(GRPC_ARG_INITIAL_RECONNECT_BACKOFF_MS, 7000);
  options.channel_arguments.SetInt(GRPC_ARG_MAX_RECONNECT_BACKOFF_MS, 90000);
  options.channel_arguments.SetInt(GRPC_ARG_MIN_RECONNECT_BACKOFF_MS, 20000);
  const internal::Settings adopted = PlanFor(options)->settings;
  EXPECT_THAT((std::array{adopted.backoff->initial, adopted.backoff->max, adopted.attempt_timeout}),
              ElementsAre(Seconds(7), Seconds(90), Seconds(20)));
  options.backoff = Backoff::Local();
  options.attempt_timeout = Seconds(30);
  const internal::Settings chosen = PlanFor(options)->settings;
  EXPECT_EQ(chosen.backoff->max, Backoff::Local().max);
  EXPECT_EQ(chosen.attempt_timeout, Seconds(30));
  EXPECT_FALSE(PlanFor({})->settings.backoff);
}

TEST(Options, GrpcsBackoffOutlastsAHandshakeWhateverArgumentsAreLeftOut) {
  const auto expect_long_enough = [](const Options& options) {
    const std::shared_ptr<const internal::Plan> plan = PlanFor(options);
    const internal::Arguments arguments = internal::ReadArguments(internal::WithChanges(
        options.channel_arguments, MakeSupervisedArguments(*plan, internal::DialTiming::kHandOff)));
    const int64_t handshake_ms =
        absl::ToInt64Milliseconds(internal::kSlowHandshakeFactor * plan->settings.attempt_timeout);
    EXPECT_GT(FindArgument<int>(arguments, GRPC_ARG_INITIAL_RECONNECT_BACKOFF_MS), handshake_ms);
    EXPECT_GT(FindArgument<int>(arguments, GRPC_ARG_MAX_RECONNECT_BACKOFF_MS).value_or(120000),
              handshake_ms);
  };
  for (const int seconds : {1, 5, 20, 60}) {
    Options options;
    options.attempt_timeout = Seconds(seconds);
    expect_long_enough(options);
    options.channel_arguments.SetInt(GRPC_ARG_MAX_RECONNECT_BACKOFF_MS, 100);
    expect_long_enough(options);
  }
}

TEST(Options, CoreHasTheSameDefaults) {
  const Options options;
  const internal::Settings settings;
  internal::ForEachSetting(
      [](const char* name, const auto& ours, const auto& cores) {
        if constexpr (std::is_constructible_v<bool, decltype(ours)>) {
          EXPECT_EQ(static_cast<bool>(ours), static_cast<bool>(cores)) << name;
          if (!ours) return;
        }
        EXPECT_EQ(testing::PrintToString(ours), testing::PrintToString(cores)) << name;
      },
      options, settings);
}

// A stock server allows one ping in five minutes, and none while no call is under way.
TEST(Options, KeepaliveDefaultsStayWithinWhatAStockServerAllows) {
  Options options;
  EXPECT_FALSE(FindArgument<int>(Merged(options), GRPC_ARG_KEEPALIVE_TIME_MS));
  options.keepalive.emplace();
  EXPECT_GE(FindArgument<int>(Merged(options), GRPC_ARG_KEEPALIVE_TIME_MS), 300000);
  EXPECT_EQ(FindArgument<int>(Merged(options), GRPC_ARG_KEEPALIVE_PERMIT_WITHOUT_CALLS), 0);
}

TEST(Options, RecipeIsWithheldIfItWouldHoldASecret) {
  const auto recipe = [](const char* target) {
    return internal::ChannelMaker::Make(target, {}, internal::Syntax::kStrict)
        .value()
        ->MakeRecipe();
  };
  EXPECT_FALSE(recipe("xds://user:hunter2@a/b"));
  EXPECT_EQ(recipe("xds://a/b").value().target, "xds://a/b");
}

}  // namespace
}  // namespace redial::test
