#include "grpc/compat/private_fields.h"

namespace redial::internal {
namespace private_fields {

using grpc::ClientContext;
using grpc::experimental::ClientRpcInfo;

// These templates give access to private fields of gRPC's classes. C++ does not check access in an
// explicit template instantiation, so each `template struct Expose<...>` below can take a pointer
// to a private field, and defines a PointerTo() overload that returns it. Field is the tag type
// that selects the overload. If gRPC renames a field, this does not compile.
template <typename Member, int kName>
struct Field {
  using Pointer = Member;
};
template <typename Name, typename Name::Pointer kPointer>
struct Expose {
  friend typename Name::Pointer PointerTo(Name /*name*/) { return kPointer; }
};

using Waits = Field<bool ClientContext::*, 0>;
using IsSet = Field<bool ClientContext::*, 1>;
using Parent = Field<grpc_call * ClientContext::*, 0>;
using Inherited = Field<grpc::PropagationOptions ClientContext::*, 0>;
using Credentials = Field<std::shared_ptr<grpc::CallCredentials> ClientContext::*, 0>;
using Method = Field<const char * ClientRpcInfo::*, 0>;

Waits::Pointer PointerTo(Waits name);
IsSet::Pointer PointerTo(IsSet name);
Parent::Pointer PointerTo(Parent name);
Inherited::Pointer PointerTo(Inherited name);
Credentials::Pointer PointerTo(Credentials name);
Method::Pointer PointerTo(Method name);

template struct Expose<Waits, &ClientContext::wait_for_ready_>;
template struct Expose<IsSet, &ClientContext::wait_for_ready_explicitly_set_>;
template struct Expose<Parent, &ClientContext::propagate_from_call_>;
template struct Expose<Inherited, &ClientContext::propagation_options_>;
template struct Expose<Credentials, &ClientContext::creds_>;
template struct Expose<Method, &ClientRpcInfo::method_>;

}  // namespace private_fields

bool& WaitsForReady(grpc::ClientContext& context) {
  return context.*PointerTo(private_fields::Waits());
}

bool& HasSetWaitForReady(grpc::ClientContext& context) {
  return context.*PointerTo(private_fields::IsSet());
}

std::shared_ptr<grpc::CallCredentials>& CredentialsOf(grpc::ClientContext& context) {
  return context.*PointerTo(private_fields::Credentials());
}

bool HasParent(grpc::ClientContext& context) {
  return context.*PointerTo(private_fields::Parent()) != nullptr;
}

void CopyParent(grpc::ClientContext& context, grpc::ClientContext& sibling) {
  const auto copy = [&](auto field) { sibling.*field = context.*field; };
  copy(PointerTo(private_fields::Parent()));
  copy(PointerTo(private_fields::Inherited()));
}

void ReplaceMethod(grpc::experimental::ClientRpcInfo& call, const char* method) {
  call.*PointerTo(private_fields::Method()) = method;
}

}  // namespace redial::internal
