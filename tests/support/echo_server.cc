// echo_server ADDRESS [JOURNAL]: a server to kill. It prints "loaded", starts listening when it
// reads a line, prints the monotonic time in nanoseconds, drains at the next line, and ends with
// its standard input. The id of each request is appended to JOURNAL before it is answered.
#include <fcntl.h>
#include <unistd.h>

#include <cstdio>
#include <iostream>

#include <grpc/grpc.h>

#include "support/server.h"
#include "support/sockets.h"

int main(int argc, char** argv) try {
  if (argc < 2) return 2;
  redial::test::ServerOptions options;
  if (argc > 2) {
    const int journal = open(argv[2], O_WRONLY | O_APPEND | O_CREAT, 0600);
    options.on_request = [journal](uint64_t id) {
      const std::string line = std::to_string(id) + "\n";
      if (write(journal, line.data(), line.size()) < 0) _exit(1);
    };
  }
  grpc_init();
  std::cout << "loaded" << std::endl;
  std::string line;
  if (!std::getline(std::cin, line)) _exit(0);
  redial::test::Server server(argv[1], options);
  std::cout << absl::ToInt64Nanoseconds(redial::test::Monotonic()) << std::endl;
  if (std::getline(std::cin, line)) server.Drain();
  _exit(0);
} catch (const std::exception& error) {
  std::cerr << error.what() << "\n";
  return 1;
}
