// aggregator ADDRESS CHECKPOINT WORKERS ROUNDS: federated averaging. It saves the model after each
// round, and resumes from it when restarted.
#include <condition_variable>
#include <cstdio>
#include <fstream>
#include <map>
#include <mutex>
#include <set>

#include <absl/strings/numbers.h>
#include <grpcpp/grpcpp.h>

#include "federated.grpc.pb.h"
#include "model.h"

namespace federated {
namespace {

using grpc::ServerContext;
using grpc::Status;
using grpc::StatusCode;

class Service : public Aggregator::Service {
 public:
  Service(Model model, std::string checkpoint, int workers, int rounds)
      : model_(std::move(model)),
        checkpoint_(std::move(checkpoint)),
        workers_(workers),
        rounds_(rounds) {}

  Status Register(ServerContext* /*context*/, const Worker* worker, Empty* /*empty*/) override {
    if (worker->rank() < 0 || worker->rank() >= workers_) {
      return {StatusCode::INVALID_ARGUMENT, "this job has no such rank"};
    }
    const std::lock_guard lock(mutex_);
    registered_.insert(worker->rank());
    return Status::OK;
  }

  Status NextTask(ServerContext* /*context*/, const Worker* worker, Model* task) override {
    std::unique_lock lock(mutex_);
    if (registered_.count(worker->rank()) == 0) return Unregistered();
    changed_.wait(lock, [&] { return updates_.count(worker->rank()) == 0; });
    *task = model_;
    if (model_.finished()) dismissed_.insert(worker->rank());
    changed_.notify_all();
    return Status::OK;
  }

  Status Submit(ServerContext* /*context*/, const Update* update, Empty* /*empty*/) override {
    if (update->weights_size() != kFeatures || update->samples() <= 0) {
      return {StatusCode::INVALID_ARGUMENT, "the update does not fit the model"};
    }
    const std::lock_guard lock(mutex_);
    if (registered_.count(update->rank()) == 0) return Unregistered();
    if (update->round() != model_.round()) return Status::OK;  // a repeat, already counted
    updates_[update->rank()] = *update;
    if (updates_.size() == 1) std::printf("round %d: first update\n", model_.round());
    if (static_cast<int>(updates_.size()) == workers_) EndRound();
    return Status::OK;
  }

  Model AwaitFinish() {
    std::unique_lock lock(mutex_);
    changed_.wait(lock, [&] { return static_cast<int>(dismissed_.size()) == workers_; });
    return model_;
  }

 private:
  static Status Unregistered() { return {StatusCode::FAILED_PRECONDITION, "register first"}; }

  // Summing in order of rank makes the result independent of the order of arrival.
  void EndRound() {
    Weights sum{};
    double loss = 0;
    double samples = 0;
    for (const auto& [rank, update] : updates_) {
      for (int i = 0; i < kFeatures; ++i) sum[i] += update.weights(i) * update.samples();
      loss += update.loss() * update.samples();
      samples += update.samples();
    }
    std::printf("round %d: loss %.4f\n", model_.round(), loss / samples);
    model_.clear_weights();
    for (const double weight : sum) model_.add_weights(weight / samples);
    model_.set_finished(model_.round() >= rounds_);
    model_.set_round(model_.round() + 1);
    Save();
    updates_.clear();
    changed_.notify_all();
  }

  // The rename is atomic, so a kill leaves either the old checkpoint or the new one.
  void Save() const {
    const std::string draft = checkpoint_ + ".new";
    std::ofstream file(draft, std::ios::binary);
    if (!model_.SerializeToOstream(&file) || !file.flush() ||
        std::rename(draft.c_str(), checkpoint_.c_str()) != 0) {
      std::perror("aggregator: cannot save the checkpoint");
      std::_Exit(1);
    }
  }

  Model model_;
  const std::string checkpoint_;
  const int workers_;
  const int rounds_;
  std::mutex mutex_;
  std::condition_variable changed_;
  std::set<int> registered_;
  std::set<int> dismissed_;
  std::map<int, Update> updates_;
};

}  // namespace
}  // namespace federated

int main(int argc, char** argv) {
  int workers = 0;
  int rounds = 0;
  if (argc != 5 || !absl::SimpleAtoi(argv[3], &workers) || !absl::SimpleAtoi(argv[4], &rounds) ||
      workers < 1 || rounds < 1) {
    std::fputs("usage: aggregator ADDRESS CHECKPOINT WORKERS ROUNDS\n", stderr);
    return 2;
  }
  federated::Model model;
  model.set_round(1);
  if (std::ifstream saved(argv[2], std::ios::binary);
      saved && (!model.ParseFromIstream(&saved) || model.weights_size() != federated::kFeatures)) {
    std::fprintf(stderr, "aggregator: %s is not a checkpoint\n", argv[2]);
    return 2;
  }
  std::setvbuf(stdout, nullptr, _IOLBF, 0);
  std::printf("aggregator: starting on %s at round %d\n", argv[1], model.round());

  federated::Service service(model, argv[2], workers, rounds);
  grpc::ServerBuilder builder;
  builder.AddListeningPort(argv[1], grpc::InsecureServerCredentials()).RegisterService(&service);
  const std::unique_ptr<grpc::Server> server = builder.BuildAndStart();
  if (!server) return 1;
  model = service.AwaitFinish();
  server->Shutdown();
  std::printf("model:");
  for (const double weight : model.weights()) std::printf(" %.17g", weight);
  std::printf("\n");
}
