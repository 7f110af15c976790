#include <cmath>

#include <absl/strings/str_replace.h>

#include "options/arguments.h"
#include "support/certificates.h"

namespace redial::test {
namespace {

using internal::FindInt;
using internal::FindString;

std::string Refusal(const std::function<void(Options&)>& spoil) {
  Options options;
  spoil(options);
  const absl::Status status = internal::MakePlan("127.0.0.1:1", options).status();
  EXPECT_TRUE(absl::IsInvalidArgument(status)) << status;
  return Message(status);
}

#define EXPECT_REFUSED(change, text) \
  EXPECT_THAT(Refusal([&](Options& options) { options.change; }), HasSubstr(text))

TEST(Options, BadValueIsRefusedByFieldAndValue) {
  EXPECT_REFUSED(timeout = Seconds(-1), "timeout is -1s");
  EXPECT_REFUSED(outage_timeout = -absl::InfiniteDuration(), "outage_timeout is -inf");
  EXPECT_REFUSED(attempt_timeout = Seconds(0), "attempt_timeout is 0");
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
    EXPECT_EQ(internal::MakePlan("host:1", options).value()->pems.pem_root_certs, clean);
  }
}

TEST(Options, ChannelArgumentsWinExceptWhereRedialNeedsItsOwn) {
  Options options;
  options.max_send_message_bytes = 5;
  options.service_config = "{}";
  options.channel_arguments.SetMaxSendMessageSize(7);
  options.channel_arguments.SetServiceConfigJSON("{ }");
  options.channel_arguments.SetInt(GRPC_ARG_ENABLE_HTTP_PROXY, 1);
  options.channel_arguments.SetInt(GRPC_ARG_MIN_RECONNECT_BACKOFF_MS, 1);
  const grpc::ChannelArguments merged = MakeArguments(**internal::MakePlan("[::1]:1", options));
  EXPECT_EQ(FindInt(merged, GRPC_ARG_MAX_SEND_MESSAGE_LENGTH), 7);
  EXPECT_EQ(FindString(merged, GRPC_ARG_SERVICE_CONFIG), "{ }");
  EXPECT_EQ(FindInt(merged, GRPC_ARG_MAX_RECEIVE_MESSAGE_LENGTH), 2147483647);
  EXPECT_EQ(FindInt(merged, GRPC_ARG_ENABLE_HTTP_PROXY), 0);
  EXPECT_EQ(FindInt(merged, GRPC_ARG_MIN_RECONNECT_BACKOFF_MS), 5000);
  EXPECT_EQ(FindString(merged, GRPC_ARG_DEFAULT_AUTHORITY), "[::1]:1");
  EXPECT_EQ(FindInt(options.channel_arguments, GRPC_ARG_ENABLE_HTTP_PROXY), 1);
}

// A stock server allows one ping in five minutes, and none while no call is under way.
TEST(Options, KeepaliveDefaultsStayWithinWhatAStockServerAllows) {
  Options options;
  EXPECT_FALSE(
      FindInt(MakeArguments(**internal::MakePlan("host:1", options)), GRPC_ARG_KEEPALIVE_TIME_MS));
  options.keepalive.emplace();
  const grpc::ChannelArguments merged = MakeArguments(**internal::MakePlan("host:1", options));
  EXPECT_GE(FindInt(merged, GRPC_ARG_KEEPALIVE_TIME_MS), 300000);
  EXPECT_EQ(FindInt(merged, GRPC_ARG_KEEPALIVE_PERMIT_WITHOUT_CALLS), 0);
}

TEST(Options, RecipeIsWithheldIfItWouldHoldASecret) {
  EXPECT_FALSE(MakeRecipe(**internal::MakePlan("xds://user:hunter2@a/b", {})));
  EXPECT_EQ(MakeRecipe(**internal::MakePlan("xds://a/b", {})).value().target, "xds://a/b");
}

}  // namespace
}  // namespace redial::test
