// worker TARGET RANK: trains on its own data until the aggregator says that the job is finished.
#include <iostream>

#include <absl/strings/numbers.h>
#include <redial/redial.h>

#include "federated.grpc.pb.h"
#include "model.h"

namespace federated {
namespace {

Update TrainRound(int rank, const Model& model, const std::vector<Sample>& data) {
  Weights weights{};
  std::copy_n(model.weights().begin(), std::min(model.weights_size(), kFeatures), weights.begin());
  Update update;
  update.set_rank(rank);
  update.set_round(model.round());
  update.set_samples(static_cast<int>(data.size()));
  update.set_loss(Loss(weights, data));
  for (const double weight : Train(weights, data)) update.add_weights(weight);
  return update;
}

grpc::Status Work(const std::shared_ptr<grpc::Channel>& channel, const Worker& self) {
  const auto stub = Aggregator::NewStub(channel);
  // A call begun during an outage waits by itself. One that the outage interrupts is repeated only
  // on request, which is safe here because the protocol says so.
  const auto call = [&](auto method, const auto& request, auto* response) {
    return redial::Retry({}, [&](redial::Attempt& attempt) {
      return (*stub.*method)(attempt.context(), request, response);
    });
  };
  const std::vector<Sample> data = GenerateData(self.rank());
  for (Empty empty;;) {
    Model model;
    grpc::Status status = call(&Aggregator::Stub::NextTask, self, &model);
    if (!status.ok() || model.finished()) return status;
    status = call(&Aggregator::Stub::Submit, TrainRound(self.rank(), model, data), &empty);
    if (!status.ok()) return status;
  }
}

}  // namespace
}  // namespace federated

int main(int argc, char** argv) {
  int rank = 0;
  if (argc != 3 || !absl::SimpleAtoi(argv[2], &rank) || rank < 0) {
    std::cerr << "usage: worker TARGET RANK\n";
    return 2;
  }
  redial::Options options;
  options.outage_timeout = absl::Seconds(30);  // so that a worker does not outlive its job
  options.log.labels = {{"rank", argv[2]}};
  federated::Worker self;
  self.set_rank(rank);
  // A new connection may lead to a new aggregator, which has not heard of this worker.
  options.on_connect = [self](const std::shared_ptr<grpc::Channel>& channel) {
    grpc::ClientContext context;
    federated::Empty empty;
    const grpc::Status status =
        federated::Aggregator::NewStub(channel)->Register(&context, self, &empty);
    return absl::Status(absl::StatusCode{status.error_code()}, status.error_message());
  };
  const grpc::Status status = federated::Work(redial::CreateChannel(argv[1], options), self);
  if (!status.ok()) std::cerr << "worker " << rank << ": " << status.error_message() << "\n";
  return status.ok() ? 0 : 1;
}
