#include "call.h"

#include <array>
#include <cstring>

#include <absl/time/clock.h>
#include <grpc/grpc.h>

namespace redial::python {
namespace {

// Below this, copying a message costs less than arranging not to.
constexpr size_t kLargeMessage = size_t{32} << 10;
constexpr auto kCheckSignalsEvery = std::chrono::milliseconds(100);

// A large message is sent from the bytes object itself.
grpc::ByteBuffer ToBuffer(const py::bytes& message) {
  char* const data = PyBytes_AS_STRING(message.ptr());
  const auto size = static_cast<size_t>(PyBytes_GET_SIZE(message.ptr()));
  const auto release = [](void* kept) { delete static_cast<Reference*>(kept); };
  const grpc::Slice slice = size < kLargeMessage
                                ? grpc::Slice(data, size)
                                : grpc::Slice(data, size, release, new Reference(Keep(message)));
  return {&slice, 1};
}

py::list ToPairs(const std::multimap<grpc::string_ref, grpc::string_ref>& metadata) {
  py::list pairs;
  for (const auto& [key, value] : metadata) {
    pairs.append(py::make_tuple(ToText({key.data(), key.size()}),
                                key.ends_with("-bin")
                                    ? py::object(py::bytes(value.data(), value.size()))
                                    : ToText({value.data(), value.size()})));
  }
  return pairs;
}

grpc_slice View(const std::string& text) {
  return grpc_slice_from_static_buffer(text.data(), text.size());
}

void* ToTag(py::object handler) { return handler.release().ptr(); }

}  // namespace

py::str ToText(std::string_view bytes) {
  return py::reinterpret_steal<py::str>(
      PyUnicode_DecodeUTF8(bytes.data(), static_cast<Py_ssize_t>(bytes.size()), "replace"));
}

std::multimap<std::string, std::string> ToMetadata(const py::handle& pairs) {
  std::multimap<std::string, std::string> metadata;
  if (pairs.is_none()) return metadata;
  for (const py::handle item : pairs) {
    const py::tuple pair(py::reinterpret_borrow<py::object>(item));
    if (pair.size() != 2) throw py::value_error("each item of metadata must be a key and a value");
    for (const py::handle part : pair) {
      if (!PyUnicode_Check(part.ptr()) && !PyBytes_Check(part.ptr()))
        throw py::type_error("metadata must be str or bytes");
    }
    auto key = pair[0].cast<std::string>();
    auto value = pair[1].cast<std::string>();
    const bool legal = grpc_header_key_is_legal(View(key)) != 0 &&
                       (grpc_is_binary_header(View(key)) != 0 ||
                        grpc_header_nonbin_value_is_legal(View(value)) != 0);
    // The value may be a token.
    if (!legal)
      throw py::value_error("metadata was invalid: the key or the value of " +
                            py::repr(pair[0]).cast<std::string>());
    metadata.emplace(std::move(key), std::move(value));
  }
  return metadata;
}

Queue::~Queue() { queue_.Shutdown(); }

std::pair<py::object, bool> Queue::Next() {
  void* tag = nullptr;
  bool ok = false;
  WithoutGil([&] { queue_.Next(&tag, &ok); });
  ReleaseDropped();
  return {py::reinterpret_steal<py::object>(static_cast<PyObject*>(tag)), ok};
}

Call::Call(std::shared_ptr<grpc::Channel> channel, std::string method,
           std::optional<double> timeout, const py::object& metadata,
           const std::shared_ptr<grpc::CallCredentials>& credentials,
           std::optional<bool> wait_for_ready, std::optional<int> compression)
    : stub_(std::move(channel)), method_(std::move(method)) {
  for (const auto& [key, value] : ToMetadata(metadata)) context_.AddMetadata(key, value);
  if (timeout) context_.set_deadline(absl::ToChronoTime(absl::Now() + absl::Seconds(*timeout)));
  if (credentials) context_.set_credentials(credentials);
  if (wait_for_ready) context_.set_wait_for_ready(*wait_for_ready);
  if (!compression) return;
  if (*compression < 0 || *compression >= GRPC_COMPRESS_ALGORITHMS_COUNT)
    throw py::value_error("compression must be a grpc.Compression");
  context_.set_compression_algorithm(static_cast<grpc_compression_algorithm>(*compression));
}

py::object Call::RunUnary(const py::bytes& request) {
  grpc::ByteBuffer buffer = ToBuffer(request);
  void* tag = nullptr;
  bool ok = false;
  bool done = false;
  const auto wait_a_little = [&] {
    done =
        own_queue_->AsyncNext(&tag, &ok, std::chrono::system_clock::now() + kCheckSignalsEvery) ==
        grpc::CompletionQueue::GOT_EVENT;
  };
  WithoutGil([&] {
    own_queue_ = std::make_unique<grpc::CompletionQueue>();
    unary_ = stub_.PrepareUnaryCall(&context_, method_, buffer, own_queue_.get());
    unary_->StartCall();
    unary_->Finish(&received_, &status_, this);
    buffer.Clear();
    wait_a_little();
  });
  while (!done && PyErr_CheckSignals() == 0) WithoutGil(wait_a_little);
  if (!done) {
    WithoutGil([&] {
      context_.TryCancel();
      own_queue_->Next(&tag, &ok);
    });
    throw py::error_already_set();
  }
  ReleaseDropped();
  return status_.ok() && received_.Valid() ? py::object(TakeMessage()) : py::none();
}

void Call::Start(Queue& queue, const std::optional<py::bytes>& only_request, py::object on_written,
                 py::object on_initial_metadata, py::object on_status) {
  const std::array tags = {ToTag(std::move(on_written)), ToTag(std::move(on_initial_metadata)),
                           ToTag(std::move(on_status))};
  const grpc::ByteBuffer buffer = only_request ? ToBuffer(*only_request) : grpc::ByteBuffer();
  WithoutGil([&] {
    context_.set_initial_metadata_corked(buffer.Valid());  // then the write starts the call
    stream_ = stub_.PrepareCall(&context_, method_, queue.get());
    stream_->StartCall(tags[0]);
    if (buffer.Valid()) stream_->WriteLast(buffer, {}, tags[0]);
    stream_->ReadInitialMetadata(tags[1]);
    stream_->Finish(&status_, tags[2]);
  });
}

void Call::Write(const std::optional<py::bytes>& message, py::object handler) {
  void* const tag = ToTag(std::move(handler));
  const grpc::ByteBuffer buffer = message ? ToBuffer(*message) : grpc::ByteBuffer();
  WithoutGil([&] { buffer.Valid() ? stream_->Write(buffer, tag) : stream_->WritesDone(tag); });
}

void Call::Read(py::object handler) { stream_->Read(&received_, ToTag(std::move(handler))); }

// Each piece is freed as soon as it is copied, so the message is never in memory twice.
py::bytes Call::TakeMessage() {
  std::vector<grpc::Slice> pieces;
  const size_t size = received_.Length();
  if (!received_.Dump(&pieces).ok()) throw std::runtime_error("cannot read the response");
  received_.Clear();
  py::bytes message(nullptr, size);
  auto copy = [&pieces, to = PyBytes_AS_STRING(message.ptr())]() mutable {
    for (grpc::Slice& piece : pieces) {
      to = static_cast<char*>(mempcpy(to, piece.begin(), piece.size()));
      piece = grpc::Slice();
    }
  };
  size < kLargeMessage ? copy() : WithoutGil(copy);
  return message;
}

void Call::Cancel() { context_.TryCancel(); }

py::list Call::InitialMetadata() const { return ToPairs(context_.GetServerInitialMetadata()); }

py::tuple Call::Outcome() const {
  return py::make_tuple(static_cast<int>(status_.error_code()), ToText(status_.error_message()),
                        ToPairs(context_.GetServerTrailingMetadata()));
}

}  // namespace redial::python
