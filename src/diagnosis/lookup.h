#ifndef REDIAL_DIAGNOSIS_LOOKUP_H_
#define REDIAL_DIAGNOSIS_LOOKUP_H_

#include <map>
#include <string>

#include "diagnosis/observation.h"
#include "runtime/loop.h"

struct ares_addrinfo;
struct ares_channeldata;

namespace redial::internal {

// Looks a name up without blocking, through c-ares as gRPC does. Loop only.
class Resolver {
 public:
  // Fills in `result`. If that is still silent when this returns, `on_done` runs once it is not,
  // and may destroy the resolver.
  Resolver(const std::string& name, int port, Lookup* result, Task on_done);
  Resolver(const Resolver&) = delete;
  Resolver& operator=(const Resolver&) = delete;
  ~Resolver();

 private:
  static void OnSocket(void* self, int fd, int readable, int writable);
  static void OnAnswer(void* self, int status, int timeouts, ares_addrinfo* answer);
  void Process(int fd);
  void SetTimer();

  const int port_;
  Lookup* const result_;
  const Task on_done_;
  ares_channeldata* channel_ = nullptr;
  std::map<int, FdWatch> watches_;
  Timer timer_;
};

}  // namespace redial::internal

#endif  // REDIAL_DIAGNOSIS_LOOKUP_H_
