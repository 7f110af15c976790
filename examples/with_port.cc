// with_port COMMAND...: runs the command with PORT set to a port that the system picked. The port
// refuses connections until a server binds it, and is given to nobody else in the meantime.
#include <netinet/in.h>
#include <unistd.h>

#include <cstdio>
#include <cstdlib>
#include <string>

int main(int argc, char** argv) {
  if (argc < 2) {
    std::fputs("usage: with_port COMMAND...\n", stderr);
    return 2;
  }
  const int fd = socket(AF_INET6, SOCK_STREAM, 0);
  const int on = 1;
  sockaddr_in6 address{};
  address.sin6_family = AF_INET6;
  socklen_t size = sizeof(address);
  if (setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &on, sizeof(on)) == 0 &&
      bind(fd, reinterpret_cast<sockaddr*>(&address), size) == 0 &&
      getsockname(fd, reinterpret_cast<sockaddr*>(&address), &size) == 0) {
    setenv("PORT", std::to_string(ntohs(address.sin6_port)).c_str(), 1);
    execvp(argv[1], argv + 1);
  }
  std::perror("with_port");
  return 1;
}
