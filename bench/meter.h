#ifndef REDIAL_BENCH_METER_H_
#define REDIAL_BENCH_METER_H_

#include <vector>

// What this process uses. It is measured below both redial and gRPC, so it is the same for either.
namespace redial::bench {

double CpuSeconds();
// A number from /proc/self/status, such as "VmRSS" (in KiB) or "Threads".
double StatusField(const char* name);
// TCP connects so far: one for each address tried in each attempt.
double TcpAttempts();
// When they were made, on the monotonic clock.
std::vector<double> AttemptTimes();

}  // namespace redial::bench

#endif  // REDIAL_BENCH_METER_H_
