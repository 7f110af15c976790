#ifndef REDIAL_EXAMPLES_FEDERATED_MODEL_H_
#define REDIAL_EXAMPLES_FEDERATED_MODEL_H_

#include <array>
#include <cmath>
#include <numeric>
#include <random>
#include <vector>

// Logistic regression on generated data.
namespace federated {

constexpr int kFeatures = 8;
using Weights = std::array<double, kFeatures>;

struct Sample {
  Weights features;
  double label;
};

inline double Predict(const Weights& weights, const Weights& features) {
  return 1 /
         (1 + std::exp(-std::inner_product(weights.begin(), weights.end(), features.begin(), 0.0)));
}

// The workers share one true model, but each sees its own region and its own amount of data.
inline std::vector<Sample> GenerateData(int rank) {
  constexpr Weights kTruth = {2, -1, 0.5, 0, -2, 1, 1.5, -0.5};
  std::mt19937 random(rank);
  std::normal_distribution<double> feature(0.3 * (rank % 3 - 1), 1);
  std::vector<Sample> data(40000 * (rank % 3 + 1));
  for (Sample& sample : data) {
    for (double& value : sample.features) value = feature(random);
    sample.label = std::bernoulli_distribution(Predict(kTruth, sample.features))(random) ? 1 : 0;
  }
  return data;
}

inline double Loss(const Weights& weights, const std::vector<Sample>& data) {
  double sum = 0;
  for (const Sample& sample : data) {
    sum -= std::log(1 - std::abs(sample.label - Predict(weights, sample.features)));
  }
  return sum / static_cast<double>(data.size());
}

// Full-batch gradient descent, so a round that is repeated gives the same weights.
inline Weights Train(Weights weights, const std::vector<Sample>& data) {
  constexpr int kEpochs = 20;
  const double step = 0.2 / static_cast<double>(data.size());
  for (int epoch = 0; epoch < kEpochs; ++epoch) {
    Weights next = weights;
    for (const Sample& sample : data) {
      const double error = Predict(weights, sample.features) - sample.label;
      for (int i = 0; i < kFeatures; ++i) next[i] -= step * error * sample.features[i];
    }
    weights = next;
  }
  return weights;
}

}  // namespace federated

#endif  // REDIAL_EXAMPLES_FEDERATED_MODEL_H_
