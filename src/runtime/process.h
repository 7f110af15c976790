#ifndef REDIAL_RUNTIME_PROCESS_H_
#define REDIAL_RUNTIME_PROCESS_H_

#include <string>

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

// The remedy for running out of descriptors, with the present limit.
std::string DescriptorHint();

}  // namespace redial::internal

#endif  // REDIAL_RUNTIME_PROCESS_H_
