#ifndef REDIAL_BENCH_METER_H_
#define REDIAL_BENCH_METER_H_

#include <vector>

// What this process uses. It is measured below both redial and gRPC, so it is the same for either.
namespace redial::bench {

double CpuSeconds();
// A number from /proc/self/status, such as "VmRSS" (in KiB) or "Threads".
double StatusField(const char* name);
// TCP sockets made so far: one for each address tried in each attempt.
double TcpAttempts();
// The monotonic times at which gRPC itself connected. These are the connections that a server sees.
std::vector<double> DialTimes();

}  // namespace redial::bench

#endif  // REDIAL_BENCH_METER_H_
