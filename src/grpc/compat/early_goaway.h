#ifndef REDIAL_GRPC_COMPAT_EARLY_GOAWAY_H_
#define REDIAL_GRPC_COMPAT_EARLY_GOAWAY_H_

// gRPC 1.83 can stay READY for ever, with no connection, if a GOAWAY is among the first frames that
// it reads from a socket. So redial does not give gRPC such a socket.
//
// Relies on: nothing of gRPC's. It includes no gRPC header, so the Python package uses it too.
// Shown by: tests/dial/offer_test.cc, and the tests with a server that ages its connections.
// Can go: when every supported gRPC leaves READY after such a GOAWAY.
namespace redial::internal {

// Whether the unread bytes on the plaintext socket `fd` hold a GOAWAY. They are left unread.
bool HasEarlyGoaway(int fd);

}  // namespace redial::internal

#endif  // REDIAL_GRPC_COMPAT_EARLY_GOAWAY_H_
