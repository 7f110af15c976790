#ifndef REDIAL_GRPC_HEALTH_MESSAGES_H_
#define REDIAL_GRPC_HEALTH_MESSAGES_H_

#include <optional>
#include <string>

#include <google/protobuf/wrappers.pb.h>
#include <grpcpp/impl/serialization_traits.h>
#include <grpcpp/support/byte_buffer.h>

#include "grpc/wire_format.h"

// Hand-written equivalents of the grpc.health.v1 messages. redial does not link the generated
// classes, because they would clash with the user's own copy.
namespace redial::internal {

// A user's interceptor, such as one that logs, may cast any message to a protobuf message. So the
// first member of each struct is a real protobuf message with the same wire format.
struct HealthRequest {
  google::protobuf::StringValue for_interceptors;
  std::string service;

  void Set(const std::string& name) {
    service = name;
    for_interceptors.set_value(name);
  }
};

struct HealthResponse {
  google::protobuf::Int32Value for_interceptors;
  std::optional<int> status;  // unset until a response has come

  void Set(int value) {
    status = value;
    for_interceptors.set_value(value);
  }
};

}  // namespace redial::internal

template <>
class grpc::SerializationTraits<redial::internal::HealthRequest> {
 public:
  static Status Serialize(const redial::internal::HealthRequest& request, ByteBuffer* buffer,
                          bool* own_buffer) {
    const Slice slice(request.service.empty() ? ""
                                              : redial::internal::BytesField(1, request.service));
    *buffer = ByteBuffer(&slice, 1);
    *own_buffer = true;
    return Status::OK;
  }
};

template <>
class grpc::SerializationTraits<redial::internal::HealthResponse> {
 public:
  // Expects the status in field 1, as a one-byte varint. An empty message means status zero.
  static Status Deserialize(ByteBuffer* buffer, redial::internal::HealthResponse* response) {
    Slice slice;
    Status status = buffer->DumpToSingleSlice(&slice);
    response->Set(slice.size() >= 2 && slice.begin()[0] == 0x08 ? slice.begin()[1] : 0);
    buffer->Clear();
    return status;
  }
};

#endif  // REDIAL_GRPC_HEALTH_MESSAGES_H_
