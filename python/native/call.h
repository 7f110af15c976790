#ifndef REDIAL_PYTHON_NATIVE_CALL_H_
#define REDIAL_PYTHON_NATIVE_CALL_H_

#include <memory>
#include <optional>
#include <string>

#include <grpcpp/channel.h>
#include <grpcpp/generic/generic_stub.h>

#include "interpreter.h"

namespace redial::python {

// Where the operations of a channel's futures and streams complete. One Python thread reads it.
class Queue {
 public:
  Queue() = default;
  Queue(const Queue&) = delete;
  Queue& operator=(const Queue&) = delete;
  ~Queue();

  // Blocks until an operation completes, and gives its handler and whether it succeeded.
  std::pair<py::object, bool> Next();
  grpc::CompletionQueue* get() { return &queue_; }

 private:
  grpc::CompletionQueue queue_;
};

// One call, in bytes. It is used either through RunUnary, or through Start and what follows it.
// Each of those takes a `handler`, which Queue::Next gives back, and which must keep the call
// alive.
class Call {
 public:
  // Raises ValueError for metadata that gRPC would not send.
  Call(std::shared_ptr<grpc::Channel> channel, std::string method, std::optional<double> timeout,
       const py::object& metadata, const std::shared_ptr<grpc::CallCredentials>& credentials,
       std::optional<bool> wait_for_ready, std::optional<int> compression);

  // Blocks, and gives the response, or None if the call failed. A signal handler that raises
  // cancels the call.
  py::object RunUnary(const py::bytes& request);

  // Starting counts as a write, and only one write may be under way.
  void Start(Queue& queue, const std::optional<py::bytes>& only_request, py::object on_written,
             py::object on_initial_metadata, py::object on_status);
  // With None it ends the requests.
  void Write(const std::optional<py::bytes>& message, py::object handler);
  void Read(py::object handler);
  py::bytes TakeMessage();
  void Cancel();

  py::list InitialMetadata() const;
  // The code, the details and the trailing metadata.
  py::tuple Outcome() const;

 private:
  grpc::GenericStub stub_;
  const std::string method_;
  std::unique_ptr<grpc::CompletionQueue> own_queue_;
  grpc::ClientContext context_;
  grpc::ByteBuffer received_;
  grpc::Status status_;
  std::unique_ptr<grpc::GenericClientAsyncResponseReader> unary_;
  std::unique_ptr<grpc::GenericClientAsyncReaderWriter> stream_;
};

// Pairs of a key and a value, each str or bytes. Raises ValueError for one that gRPC would not
// send.
std::multimap<std::string, std::string> ToMetadata(const py::handle& pairs);

// Text from a peer, which may not be UTF-8.
py::str ToText(std::string_view bytes);

}  // namespace redial::python

#endif  // REDIAL_PYTHON_NATIVE_CALL_H_
