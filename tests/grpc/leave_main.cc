// leave_main LIVE DEAD [WORD]: returns from main() with connections in every state, some of them
// static. With WORD, its log goes to a pipe that is full.
#include <fcntl.h>
#include <unistd.h>

#include <array>

#include <redial/redial.h>

#include "echo.grpc.pb.h"

#ifdef REDIAL_WITH_OPENSSL
#include <openssl/ssl.h>
#endif

namespace {

std::vector<redial::Connection> connections;

struct Call {
  grpc::ClientContext context;
  redial::test::Request request;
  redial::test::Response response;
};
Call* waiting = nullptr;

}  // namespace

int main(int argc, char** argv) {
  if (argc < 3) return 2;
#ifdef REDIAL_WITH_OPENSSL
  // As a program does that has used OpenSSL already. Its clean-up would crash a handshake.
  OPENSSL_init_ssl(0, nullptr);
  OPENSSL_atexit([] { _exit(3); });
#endif
  redial::Options options;
  std::array<int, 2> ends{};
  if (argc == 3) {
    options.log.format = redial::Log::Format::kOff;
  } else if (pipe(ends.data()) == 0) {
    const std::string filling(fcntl(ends[1], F_GETPIPE_SZ), 'x');
    if (write(ends[1], filling.data(), filling.size()) < 0 || dup2(ends[1], STDERR_FILENO) < 0)
      return 2;
    setenv("GRPC_VERBOSITY", "NONE", 1);  // gRPC's own log would block
  }
  options.on_event = [](const redial::Event&) {};
  redial::Options handshaking = options;
  handshaking.tls.emplace();
  for (const auto& opened :
       {redial::Connection::Open(argv[1], options), redial::Connection::Open(argv[2], options),
        redial::Connection::Open(argv[1], handshaking)}) {
    if (!opened.ok()) return 1;
    connections.push_back(*opened);
  }
  waiting = new Call;
  redial::test::Echo::NewStub(connections[1].channel())
      ->async()
      ->Say(&waiting->context, &waiting->request, &waiting->response, [](const grpc::Status&) {});
  return connections[0].Wait().ok() ? 0 : 1;
}
