// Certificates that are renewed, given as text, or joined by call credentials.
#include "tls/renewal.h"

#include <filesystem>

#include <grpcpp/grpcpp.h>
#include <spdlog/logger.h>
#include <spdlog/sinks/ostream_sink.h>

#include "grpc/compat/tls_credentials.h"
#include "support/calls.h"
#include "support/certificates.h"
#include "support/server.h"

namespace redial::test {
namespace {

namespace fs = std::filesystem;
using grpc::StatusCode;
using Type = Event::Type;

// One authority, and a server and a client under it.
struct Generation {
  Generation() {
    settings.certificate = authority.Issue("IP:127.0.0.1");
    settings.client_ca = authority.file();
  }
  void WriteTo(const TempDirectory& directory, const std::string& prefix = "") const {
    directory.Write(prefix + "ca.pem", ReadFile(authority.file()));
    directory.Write(prefix + "client.pem", ReadFile(client + ".pem"));
    directory.Write(prefix + "client.key", ReadFile(client + ".key"));
  }

  Authority authority;
  ServerOptions settings;
  std::string client = authority.Issue("DNS:worker.test");
};

Options Using(const TempDirectory& directory, Options options = Quiet(),
              const std::string& prefix = "") {
  options.tls = {directory.Path(prefix + "ca.pem"), directory.Path(prefix + "client.pem"),
                 directory.Path(prefix + "client.key"), ""};
  options.backoff = {Milliseconds(100), 1, Milliseconds(100), 0};
  return options;
}

std::vector<std::string> CopiesInMemory() {
  std::vector<std::string> copies;
  for (const fs::directory_entry& entry : fs::directory_iterator("/proc/self/fd")) {
    std::error_code ignored;
    if (fs::read_symlink(entry, ignored).string().find("memfd:redial") != std::string::npos)
      copies.push_back(ReadFile(entry.path()));
  }
  return copies;
}

TEST(Renewal, SameChannelUsesFilesThatWereOverwrittenOrSwappedByALink) {
  const Port port;
  const TempDirectory directory;
  const std::array<Generation, 3> generations;
  fs::create_directory(directory.Path("one"));
  fs::create_directory(directory.Path("two"));
  fs::create_directory_symlink("one", directory.Path("now"));
  generations[0].WriteTo(directory, "one/");
  generations[2].WriteTo(directory, "two/");
  Recorder recorder;
  const Connection connection = Open(port.v4(), Using(directory, recorder.options(), "now/"));
  for (size_t n = 0; n < generations.size(); ++n) {
    if (n == 1) generations[1].WriteTo(directory, "one/");
    if (n == 2) {
      fs::create_directory_symlink("two", directory.Path("next"));
      fs::rename(directory.Path("next"), directory.Path("now"));
    }
    {
      const Server server(port.v4(), generations[n].settings);
      // A new connection has the new files at once.
      EXPECT_TRUE(Connect(port.v4(), Using(directory, Quiet(), "now/")).ok()) << n;
      EXPECT_EQ(Say(connection).code, StatusCode::OK) << n;
    }
    recorder.Await(Type::kLost);
  }
}

TEST(Renewal, BadSetLeavesTheLastGoodOneInUseWithAWarning) {
  const Port port;
  const TempDirectory directory;
  const Generation good;
  const Generation other;
  good.WriteTo(directory);
  Recorder recorder;
  const Connection connection = Open(port.v4(), Using(directory, recorder.options()));
  const std::string chain = ReadFile(good.client + ".pem");
  std::vector<std::array<std::string, 3>> spoilings = {
      {"ca.pem", "", "tls.ca_file"},
      {"client.pem", chain + chain.substr(0, 200), "middle of a PEM block"}};
#ifdef REDIAL_WITH_OPENSSL
  spoilings.push_back({"client.key", ReadFile(other.client + ".key"), "not the key of"});
#endif
  for (const auto& [file, text, complaint] : spoilings) {
    good.WriteTo(directory);
    directory.Write(file, text);
    while (recorder.Await(Type::kCertificatesIgnored).warning.find(complaint) ==
           std::string::npos) {
    }
  }
  const Server server(port.v4(), good.settings);
  EXPECT_EQ(Say(connection).code, StatusCode::OK);
}

TEST(Renewal, CredentialsThatOutliveTheirConnectionKeepTheirOwnText) {
  const Connection starts_the_loop = Open(Port().v4(), Quiet());
  const TempDirectory directory;
  Generation().WriteTo(directory, "first-");
  Generation().WriteTo(directory, "second-");
  const auto open = [&](const std::string& prefix) {
    return *internal::Certificates::Open(*Using(directory, Quiet(), prefix).tls, Seconds(1),
                                         internal::MakeTlsCredentials);
  };
  const std::shared_ptr<void> lingering = open("first-")->credentials();
  const auto second = open("second-");
  EXPECT_THAT(CopiesInMemory(), testing::Contains(ReadFile(directory.Path("first-ca.pem"))));
}

TEST(Renewal, NoCopyOfAKeyOutlivesItsFiles) {
  const std::string key = "a key of " + std::to_string(internal::FreshSeed());
  std::unique_ptr<internal::MemoryFiles> files =
      internal::MemoryFiles::Make({"roots", "chain", key});
  EXPECT_THAT(CopiesInMemory(), testing::Contains(HasSubstr(key)));
  files.reset();
  EXPECT_THAT(CopiesInMemory(), testing::Each(Not(HasSubstr(key))));
}

TEST(Renewal, ManyConnectionsShareOneWatcher) {
  const Port port;
  const TempDirectory directory;
  Generation().WriteTo(directory);
  const Options options = Using(directory);
  std::vector<Connection> connections = {Open(port.v4(), options)};
  const int before = CountDescriptors("/memfd:redial");
  for (int n = 0; n < 100; ++n) connections.push_back(Open(port.v4(), options));
  EXPECT_GT(before, 0);
  EXPECT_EQ(CountDescriptors("/memfd:redial"), before);
}

TEST(Renewal, WatchedFilesVerifyExactlyWhatAPlainChannelDoes) {
  Authority authority;
  struct Form {
    const char* common_name;
    const char* alt_names;
    const char* dialled;
  };
  int accepted = 0;
  for (const Form& form : std::vector<Form>{{"x", "DNS:Hub.Lab.Test", "hub.lab.test"},
                                            {"x", "DNS:*.lab.test", "hub.lab.test"},
                                            {"x", "DNS:*.lab.test", "a.hub.lab.test"},
                                            {"x", "DNS:*.test", "hub.test"},
                                            {"x", "DNS:h*.lab.test", "hub.lab.test"},
                                            {"hub.test", "", "hub.test"},
                                            {"hub.test", "IP:127.0.0.1", "hub.test"},
                                            {"hub.test", "URI:spiffe://lab/hub", "hub.test"},
                                            {"hub.test", "DNS:other.test", "hub.test"},
                                            {"127.0.0.1", "", ""},
                                            {"x", "DNS:127.0.0.1", ""},
                                            {"x", "IP:127.0.0.1", ""},
                                            {"x", "DNS:hub.test", "hub.test."}}) {
    const Port port;
    ServerOptions settings;
    Authority::Request request;
    request.common_name = form.common_name;
    settings.certificate = authority.Issue(form.alt_names, request);
    const Server server(port.v4(), settings);
    grpc::ChannelArguments arguments;
    if (*form.dialled != '\0') arguments.SetSslTargetNameOverride(form.dialled);
    const auto plain = grpc::CreateCustomChannel(
        port.v4(), grpc::SslCredentials({ReadFile(authority.file()), "", ""}), arguments);
    Options options = Quiet();
    options.tls = {authority.file(), "", "", form.dialled};
    const StatusCode expected = Say(*Echo::NewStub(plain)).code;
    EXPECT_EQ(Say(Open(port.v4(), options)).code, expected)
        << form.common_name << " " << form.alt_names;
    accepted += static_cast<int>(expected == StatusCode::OK);
  }
  EXPECT_THAT(accepted, AllOf(testing::Gt(3), testing::Lt(10)));
}

TEST(PemText, WorksWithCallCredentialsAndNoSecretIsShown) {
  struct Token : grpc::MetadataCredentialsPlugin {
    grpc::Status GetMetadata(grpc::string_ref /*url*/, grpc::string_ref /*method*/,
                             const grpc::AuthContext& /*context*/,
                             std::multimap<std::string, std::string>* metadata) override {
      metadata->emplace("token", "hunter2");
      return grpc::Status::OK;
    }
  };
  const Port port;
  const Generation good;
  const Generation other;
  std::ostringstream shown;
  Recorder recorder;
  Options options = recorder.options();
  options.log = {Log::Format::kJson,
                 std::make_shared<spdlog::logger>(
                     "all", std::make_shared<spdlog::sinks::ostream_sink_mt>(shown)),
                 {},
                 Event::Level::kDebug};
  options.stop_on_tls_error = false;
  Tls& tls = options.tls.emplace();
  tls.ca_pem = ReadFile(good.authority.file());
  tls.cert_pem = ReadFile(good.client + ".pem");
  tls.key_pem = ReadFile(good.client + ".key");
  options.call_credentials = grpc::MetadataCredentialsFromPlugin(std::make_unique<Token>());

  std::optional<Server> server(std::in_place, port.v4(), other.settings);
  const Connection connection = Open(port.v4(), options);
  recorder.Await(Type::kAttemptFailed);
  std::string said = Say(connection, {}, Milliseconds(10)).message +
                     connection.Wait(absl::ZeroDuration()).ToString();
  server.emplace(port.v4(), good.settings);
  EXPECT_EQ(Say(connection).response.token(), "hunter2");
  EXPECT_FALSE(connection.recipe());
  connection.Close();
  std::swap(tls.cert_pem, tls.key_pem);
  said += Connect(port.v4(), options).status().ToString() + shown.str();
  EXPECT_THAT(said, AllOf(HasSubstr("tls_untrusted"), HasSubstr("tls.cert_pem"),
                          Not(HasSubstr("hunter2")), Not(HasSubstr(tls.cert_pem.substr(70, 20)))));
}

}  // namespace
}  // namespace redial::test
