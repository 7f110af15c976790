// A call that gRPC holds at a break makes it dial its last address, whoever is there now.
#include <grpcpp/security/credentials.h>

#include "runtime/loop.h"
#include "support/calls.h"
#include "support/hub.h"
#include "support/network.h"

namespace redial::test {
namespace {

using grpc::StatusCode;
using Hook = grpc::experimental::InterceptionHookPoints;

// Stops one call after redial has admitted it, and replaces the server before gRPC gets the call.
class BreakUnderACall {
 public:
  // Opens a connection and begins a call that stops, by default after one that is answered.
  void Begin(Style style = kStyles[0], bool is_first_call = false) {
    connection = OpenReady(hub.target, options);
    EXPECT_TRUE(is_first_call || Say(*connection).code == StatusCode::OK);
    armed_ = true;
    call = std::async(std::launch::async, [this, style] {
      return style(*Echo::NewStub(connection->channel()), context, {}).first;
    });
  }

  // Returns once gRPC has connected to the newcomer. redial sees nothing until `LetRedialSee`.
  void Replace(const std::vector<std::string>& answer) {
    const bool stopped = Eventually([&] { return stopped_.load(); });
    const auto stalled = std::make_shared<std::promise<void>>();
    internal::Post([stalled, resumed = resume_loop_.get_future().share()] {
      stalled->set_value();
      resumed.wait();
    });
    stalled->get_future().wait();
    hub.dns.Set("hub.test", answer);
    hub.server.emplace(hub.port.On(kHostA));
    const auto ready = [&] { return connection->channel()->GetState(false) == GRPC_CHANNEL_READY; };
    const bool broke = Eventually(std::not_fn(ready));
    resume_call_.set_value();
    EXPECT_TRUE(stopped && broke && Eventually(ready));
  }
  void LetRedialSee() { resume_loop_.set_value(); }

 private:
  std::atomic<bool> armed_ = false;
  std::atomic<bool> stopped_ = false;
  std::promise<void> resume_call_;
  std::promise<void> resume_loop_;

 public:
  Hub hub;
  Options options = Intercepting([this](Batch* batch) {
    if (!batch->QueryInterceptionHookPoint(Hook::PRE_SEND_INITIAL_METADATA) ||
        !armed_.exchange(false))
      return;
    stopped_ = true;
    resume_call_.get_future().wait();
  });
  std::optional<Connection> connection;
  grpc::ClientContext context;
  std::future<grpc::Status> call;
};

void ExpectExplained(const Hub& hub, const grpc::Status& status) {
  EXPECT_EQ(status.error_code(), StatusCode::UNAVAILABLE);
  EXPECT_THAT(status.error_message(), AllOf(testing::StartsWith(hub.target + ": "),
                                            Not(HasSubstr(".invalid")), Not(HasSubstr("plugin"))));
}

TEST(AddressCheck, NoKindOfCallReachesTheJobThatTookTheOldAddress) {
  REQUIRE_OWN_NETWORK();
  for (const bool is_first_call : {false, true}) {
    SCOPED_TRACE(is_first_call ? "the first call" : "a later call");
    for (const Style style : kStyles) {
      BreakUnderACall scene;
      const Server moved(scene.hub.port.On(kHostB));
      scene.Begin(style, is_first_call);
      scene.Replace({kHostB});
      scene.LetRedialSee();
      if (const grpc::Status status = scene.call.get(); !status.ok())
        ExpectExplained(scene.hub, status);
      EXPECT_EQ(Say(*scene.connection).response.server(), scene.hub.port.On(kHostB));
      EXPECT_EQ(scene.hub.server->requests(), 0);
    }
  }
}

TEST(AddressCheck, CallGoesThroughIfTheAddressIsAnywhereInTheAnswerOrTheLookUpFails) {
  REQUIRE_OWN_NETWORK();
  const std::vector<std::vector<std::string>> answers = {
      {kHostA}, {kHostB, kHostA}, {NameServer::kFails}};
  for (const std::vector<std::string>& answer : answers) {
    BreakUnderACall scene;
    const Server replica(scene.hub.port.On(kHostB));
    scene.Begin();
    scene.Replace(answer);
    scene.LetRedialSee();
    const grpc::Status status = scene.call.get();
    EXPECT_TRUE(status.ok()) << status.error_message();
  }
}

TEST(AddressCheck, CallIsToldWhenTheNameHasGone) {
  REQUIRE_OWN_NETWORK();
  BreakUnderACall scene;
  scene.Begin();
  scene.Replace({});
  scene.LetRedialSee();
  const grpc::Status status = scene.call.get();
  ExpectExplained(scene.hub, status);
  EXPECT_THAT(status.error_message(), HasSubstr(std::string(Name(Cause::kNameNotFound))));
  EXPECT_EQ(scene.hub.server->requests(), 0);
}

TEST(AddressCheck, HeldCallCanBeCancelled) {
  REQUIRE_OWN_NETWORK();
  BreakUnderACall scene;
  scene.Begin();
  scene.Replace({kHostA});
  scene.context.TryCancel();
  EXPECT_EQ(scene.call.get().error_code(), StatusCode::CANCELLED);
  scene.LetRedialSee();
  EXPECT_EQ(Say(*scene.connection).code, StatusCode::OK);
  EXPECT_EQ(scene.hub.server->requests(), 1);
}

TEST(AddressCheck, HeldCallEndsWithTheConnection) {
  REQUIRE_OWN_NETWORK();
  BreakUnderACall scene;
  scene.Begin();
  scene.Replace({kHostB});
  scene.connection->Close();
  scene.LetRedialSee();
  ExpectExplained(scene.hub, scene.call.get());
  EXPECT_EQ(scene.hub.server->requests(), 0);
}

TEST(AddressCheck, FirstCallIsNotCutByClose) {
  REQUIRE_OWN_NETWORK();
  const Hub hub;
  for (int i = 0; i < 20; ++i) {
    const Connection connection = OpenReady(hub.target);
    PendingCall call(connection.channel());
    connection.Close();
    const Said said = call.Get();
    ASSERT_EQ(said.code, StatusCode::OK) << said.message;
  }
}

TEST(AddressCheck, LeavesACallItsOwnCredentials) {
  REQUIRE_OWN_NETWORK();
  struct Refuser : grpc::MetadataCredentialsPlugin {
    grpc::Status GetMetadata(grpc::string_ref /*url*/, grpc::string_ref /*method*/,
                             const grpc::AuthContext& /*peer*/,
                             std::multimap<std::string, std::string>* /*metadata*/) override {
      return {StatusCode::UNAUTHENTICATED, "no token today"};
    }
  };
  const Hub hub;
  const Connection connection = OpenReady(hub.target);
  grpc::ClientContext context;
  context.set_credentials(grpc::experimental::MetadataCredentialsFromPlugin(
      std::make_unique<Refuser>(), GRPC_SECURITY_NONE));
  const grpc::Status status = kStyles[0](*Echo::NewStub(connection.channel()), context, {}).first;
  EXPECT_THAT(status.error_message(), HasSubstr("no token today"));
}

}  // namespace
}  // namespace redial::test
