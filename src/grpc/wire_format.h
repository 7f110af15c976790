#ifndef REDIAL_GRPC_WIRE_FORMAT_H_
#define REDIAL_GRPC_WIRE_FORMAT_H_

#include <cstdint>
#include <string>

// Encodes fields in protobuf's wire format, for google.rpc.Status and the health check request.
// redial does not link their generated classes, which would clash with the user's own copies.
namespace redial::internal {

inline std::string Varint(uint64_t value) {
  std::string bytes;
  for (; value >= 0x80; value >>= 7) bytes += static_cast<char>(value | 0x80);
  return bytes + static_cast<char>(value);
}

inline std::string NumberField(int field, uint64_t value) {
  return Varint(field << 3) + Varint(value);
}

inline std::string BytesField(int field, const std::string& bytes) {
  return Varint(field << 3 | 2) + Varint(bytes.size()) + bytes;
}

}  // namespace redial::internal

#endif  // REDIAL_GRPC_WIRE_FORMAT_H_
