// Faults made from a seed, each on a known side. A diagnosis may say `unknown`, but it must not
// give a cause that is false, or state an observation that was not made.
#include <poll.h>
#include <sys/socket.h>

#include <array>
#include <atomic>
#include <iostream>
#include <random>
#include <set>

#include <absl/strings/str_cat.h>
#include <grpcpp/create_channel.h>

#include "route/address.h"
#include "runtime/system.h"
#include "support/calls.h"
#include "support/certificates.h"
#include "support/network.h"
#include "support/server.h"

namespace redial::test {
namespace {

constexpr absl::Duration kLimit = Milliseconds(600);

// What a path does to the server's bytes, from a chosen one on.
enum class Mischief { kCut, kStall, kDelay, kSwap, kCorrupt, kInsert };
constexpr int kKindsOfMischief = 6;

// A relay to a real server, which does the same mischief to every connection. It keeps the facts
// against which a hint's claims are checked.
class FaultyPath {
 public:
  FaultyPath(int server_port, Mischief mischief, size_t offset, char noise)
      : server_port_(server_port), mischief_(mischief), offset_(offset), noise_(noise) {}

  std::string target() const { return port_.v4(); }

  std::atomic<bool> has_hung_up_first = false;  // on some connection, before the client had
  std::atomic<bool> has_been_silent = false;    // on some connection, until the client gave up

 private:
  void Relay(int client) {
    const internal::Fd server(socket(AF_INET, SOCK_STREAM, 0));
    const internal::Address address = *internal::Address::FromIp("127.0.0.1", server_port_);
    ASSERT_EQ(connect(server.get(), address.data(), address.size()), 0);
    std::array<pollfd, 2> ends = {{{client, POLLIN, 0}, {server.get(), POLLIN, 0}}};
    for (size_t passed = 0; poll(ends.data(), ends.size(), -1) > 0;) {
      const bool is_from_client = ends[0].revents != 0;
      std::string bytes = Receive(ends[is_from_client ? 0 : 1].fd);
      if (bytes.empty()) {
        if (!is_from_client) has_hung_up_first = true;
        return;
      }
      if (is_from_client) {
        Send(server.get(), bytes);
        continue;
      }
      const size_t begin = std::exchange(passed, passed + bytes.size());
      if (offset_ < begin || offset_ >= passed) {
        Send(client, bytes);
      } else if (!DoMischief(client, std::move(bytes), offset_ - begin)) {
        return;
      }
    }
  }

  // Gives false if the connection is to end.
  bool DoMischief(int client, std::string bytes, size_t at) {
    Send(client, bytes.substr(0, at));
    bytes.erase(0, at);
    switch (mischief_) {
      case Mischief::kCut:
        has_hung_up_first = true;
        return false;
      case Mischief::kStall:
        has_been_silent = true;
        StaySilent(client);
        return false;
      case Mischief::kDelay:
        absl::SleepFor(Milliseconds(20));
        break;
      case Mischief::kSwap:
        std::rotate(bytes.begin(), bytes.begin() + static_cast<int>(bytes.size() / 2), bytes.end());
        break;
      case Mischief::kCorrupt:
        bytes[0] = static_cast<char>(bytes[0] ^ noise_);
        break;
      case Mischief::kInsert:
        bytes.insert(0, 1, noise_);
        break;
    }
    // A length that has been altered leaves the client waiting for bytes that never come.
    if (mischief_ != Mischief::kDelay) has_been_silent = true;
    Send(client, bytes);
    return true;
  }

  const int server_port_;
  const Mischief mischief_;
  const size_t offset_;
  const char noise_;
  const Port port_;
  const TcpServer listener_{"127.0.0.1", port_.number(), [this](int fd) { Relay(fd); }};
};

class SeededFaults : public testing::Test {
 protected:
  ~SeededFaults() override {
    std::cout << "unknown: " << unknown_ << " of " << failures_ << " diagnoses\n";
  }

  static Options Hasty(Options options = Quiet()) {
    options.attempt_timeout = kLimit;
    options.max_attempts = 1;
    return options;
  }

  // The diagnoses of Check and of Connect, leaving out one that has found nothing wrong.
  static std::vector<Diagnosis> Diagnose(const std::string& target, const Options& options) {
    auto connected =
        std::async(std::launch::async, [&] { return Connect(target, options).status(); });
    std::vector<Diagnosis> found;
    if (const Diagnosis checked = Check(target, options).value(); checked.cause)
      found.push_back(checked);
    if (const std::optional<Diagnosis> failed = GetDiagnosis(connected.get()))
      found.push_back(*failed);
    return found;
  }

  void ExpectAmong(const Diagnosis& diagnosis, const std::set<Cause>& true_causes) {
    ++failures_;
    if (diagnosis.cause == Cause::kUnknown) return void(++unknown_);
    EXPECT_THAT(true_causes, testing::Contains(*diagnosis.cause)) << diagnosis.hint;
  }

  void TryFaultyPaths(const Options& options, int server_port, size_t longest_handshake);

  Authority authority_;

 private:
  int failures_ = 0;
  int unknown_ = 0;
};

void SeededFaults::TryFaultyPaths(const Options& options, int server_port,
                                  size_t longest_handshake) {
  constexpr int kBatches = 6;
  constexpr int kPathsAtOnce = 12;
  const char* const given_seed = std::getenv("REDIAL_SEED");
  std::mt19937 random(given_seed != nullptr ? std::stoi(given_seed) : 1);
  for (int batch = 0; batch < kBatches; ++batch) {
    struct Trial {
      std::string name;
      size_t offset;
      std::unique_ptr<FaultyPath> path;
      std::future<std::vector<Diagnosis>> diagnoses;
    };
    std::vector<Trial> trials;
    for (int n = 0; n < kPathsAtOnce; ++n) {
      const size_t offset = random() % (n < kKindsOfMischief ? 16 : longest_handshake);
      const auto noise = static_cast<char>(1 + random() % 255);
      auto path =
          std::make_unique<FaultyPath>(server_port, Mischief(n % kKindsOfMischief), offset, noise);
      auto diagnoses = std::async(std::launch::async, Diagnose, path->target(), options);
      trials.push_back({absl::StrCat("mischief ", n % kKindsOfMischief, " at byte ", offset),
                        offset, std::move(path), std::move(diagnoses)});
    }
    for (Trial& trial : trials) {
      SCOPED_TRACE(trial.name);
      for (const Diagnosis& diagnosis : trial.diagnoses.get()) {
        // A busy machine can run out of time by itself, so that cause is never false.
        std::set<Cause> true_causes = {Cause::kTimedOut};
        if (trial.path->has_hung_up_first) true_causes.insert(Cause::kClosedByPeer);
        // These bytes are the header by which a protocol is known.
        if (trial.offset < 9 && !trial.path->has_hung_up_first) true_causes.insert(Cause::kNotGrpc);
        ExpectAmong(diagnosis, true_causes);
        const auto claims_no_byte_came =
            testing::ContainsRegex("without a word|connections but does not answer");
        if (trial.offset == 0 || !testing::Value(diagnosis.hint, claims_no_byte_came)) continue;
        // On a busy machine the first byte may really have come too late, so ask again with time.
        Options patient = options;
        patient.attempt_timeout = Seconds(5);
        for (const Diagnosis& again : Diagnose(trial.path->target(), patient))
          EXPECT_THAT(again.hint, Not(claims_no_byte_came));
      }
    }
  }
}

TEST_F(SeededFaults, OnThePathToAPlaintextServer) {
  const Port port;
  const Server server(port.v4());
  TryFaultyPaths(Hasty(), port.number(), /*longest_handshake=*/70);
}

TEST_F(SeededFaults, OnThePathToATlsServer) {
  const Port port;
  ServerOptions settings;
  settings.certificate = authority_.Issue("IP:127.0.0.1");
  const Server server(port.v4(), settings);
  Options options = Hasty();
  options.tls.emplace().ca_file = authority_.file();
  TryFaultyPaths(options, port.number(), /*longest_handshake=*/1200);
}

TEST_F(SeededFaults, OnThisMachine) {
  const Port port;
  ServerOptions settings;
  settings.certificate = authority_.Issue("IP:127.0.0.1");
  const Server server(port.v4(), settings);
  const std::string roots = ReadFile(authority_.file());
  const std::string key = ReadFile(settings.certificate + ".key");
  const std::string other_chain = ReadFile(authority_.Issue("DNS:other.test") + ".pem");
  for (const grpc::SslCredentialsOptions& broken :
       std::vector<grpc::SslCredentialsOptions>{{authority_.file(), "", ""},
                                                {roots, "key.pem", "cert.pem"},
                                                {roots, key, other_chain}}) {
    Options options = Quiet();
    options.credentials = grpc::SslCredentials(broken);
    const std::vector<Diagnosis> diagnoses = Diagnose(port.v4(), options);
    ASSERT_EQ(diagnoses.size(), 2U);
    for (const Diagnosis& diagnosis : diagnoses) ExpectAmong(diagnosis, {Cause::kMisconfigured});
    EXPECT_EQ(diagnoses[1].stopped, StopReason::kIncurable);
  }
}

TEST_F(SeededFaults, AtTheNameServer) {
  REQUIRE_OWN_NETWORK();
  const Port port;
  const Server server(port.On(kHostA));
  NameServer dns;
  dns.Set("failing.test", {NameServer::kFails});
  for (const Diagnosis& diagnosis : Diagnose(port.On("absent.test"), Hasty()))
    ExpectAmong(diagnosis, {Cause::kNameNotFound});
  for (const Diagnosis& diagnosis : Diagnose(port.On("failing.test"), Hasty()))
    ExpectAmong(diagnosis, {Cause::kDnsUnavailable});
  // The address comes from the hosts file, and gRPC's look-up of a service config gets no answer.
  Shell(absl::StrCat("echo ", kHostA, " pinned.test >>/etc/hosts"));
  dns.silent = true;
  Options options = Hasty();
  options.channel_arguments.SetInt("grpc.service_config_disable_resolution", 0);
  for (const Diagnosis& diagnosis : Diagnose(port.On("pinned.test"), options))
    ExpectAmong(diagnosis, {Cause::kDnsUnavailable});
}

TEST_F(SeededFaults, AtTheServer) {
  const Port port;
  std::mt19937 random(1);
  for (int round = 0; round < 10; ++round) {
    std::string noise(1 + random() % 40, '\0');
    for (char& byte : noise) byte = static_cast<char>(random());
    const TcpServer stranger("127.0.0.1", port.number(), Answer(noise));
    for (const Diagnosis& diagnosis : Diagnose(port.v4(), Hasty()))
      ExpectAmong(diagnosis, {Cause::kNotGrpc, Cause::kClosedByPeer, Cause::kTimedOut});
  }
}

// It passes HTTP/2 on frame by frame, but ends each answer with empty DATA in place of trailers.
void DropTrailers(int client, int server_port) {
  constexpr size_t kFrameHeader = 9;
  constexpr char kHeaders = 1;
  constexpr char kEndStream = 1;
  const internal::Fd server(socket(AF_INET, SOCK_STREAM, 0));
  const internal::Address address = *internal::Address::FromIp("127.0.0.1", server_port);
  ASSERT_EQ(connect(server.get(), address.data(), address.size()), 0);
  std::array<pollfd, 2> ends = {{{client, POLLIN, 0}, {server.get(), POLLIN, 0}}};
  for (std::string unsent; poll(ends.data(), ends.size(), -1) > 0;) {
    const bool is_from_client = ends[0].revents != 0;
    const std::string bytes = Receive(ends[is_from_client ? 0 : 1].fd);
    if (bytes.empty()) return;
    is_from_client ? Send(server.get(), bytes) : void(unsent += bytes);
    while (unsent.size() >= kFrameHeader) {
      const size_t size = kFrameHeader + (uint8_t(unsent[1]) << 8 | uint8_t(unsent[2]));
      if (unsent.size() < size) break;
      const bool is_trailers = unsent[3] == kHeaders && (unsent[4] & kEndStream) != 0;
      Send(client, is_trailers ? std::string(4, '\0') + kEndStream + unsent.substr(5, 4)
                               : unsent.substr(0, size));
      unsent.erase(0, size);
    }
  }
}

TEST_F(SeededFaults, AtAFrontThatLosesTheTrailers) {
  const Port back;
  const Port front;
  ServerOptions settings;
  settings.health = true;
  const Server server(back.v4(), settings);
  const TcpServer relay("127.0.0.1", front.number(),
                        [&](int fd) { DropTrailers(fd, back.number()); });
  const auto plain = grpc::CreateChannel(front.v4(), grpc::InsecureChannelCredentials());
  ASSERT_NE(Say(*Echo::NewStub(plain)).code, grpc::StatusCode::OK);
  const Diagnosis diagnosis = Check(front.v4()).value();
  EXPECT_EQ(diagnosis.cause, Cause::kNotGrpc) << diagnosis.warning;
  EXPECT_THAT(diagnosis.hint, HasSubstr("trailers"));
}

}  // namespace
}  // namespace redial::test
