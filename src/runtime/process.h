#ifndef REDIAL_RUNTIME_PROCESS_H_
#define REDIAL_RUNTIME_PROCESS_H_

#include <cstdint>

#include <absl/status/status.h>

// The start and the end of redial's life in a process.
namespace redial::internal {

// Starts the shared threads, once. Fails after fork(), or for lack of descriptors. Thread-safe.
absl::Status StartRuntime();

// Whether this process is a fork of one that had started. It has none of the threads.
bool Forked();
absl::Status ForkedError();

// Whether the process is leaving main(). The user's objects may be gone.
bool Exiting();

// How many descriptors the process may have.
uint64_t DescriptorLimit();

// The version of the gRPC that is linked: 1051 for 1.51.
int GrpcRelease();

}  // namespace redial::internal

#endif  // REDIAL_RUNTIME_PROCESS_H_
