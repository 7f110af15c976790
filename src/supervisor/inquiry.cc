#include "supervisor/inquiry.h"

#include "diagnosis/explain.h"
#include "schedule/schedule.h"

namespace redial::internal {
namespace {

constexpr absl::Duration kSecond = absl::Seconds(1);

// Each survey takes descriptors, which a process with many connections may be short of.
constexpr int kMostSurveys = 256;
int surveys = 0;

// Enough to tell whether one knock went as another did.
std::vector<int> Errors(const Observation& seen) {
  std::vector<int> errors = {static_cast<int>(seen.lookup.kind)};
  for (const AddressObservation& one : seen.addresses) {
    errors.push_back(one.connect_error.value_or(-1));
  }
  return errors;
}

}  // namespace

bool Inquiry::can_knock() const {
  if (plan_->route.opaque || plan_->route.proxy) return false;
  // A unix socket has no half-open state, so its server would see every knock.
  return plan_->target.kind != Target::Kind::kUnix || failure_.cause == Cause::kRefused;
}

void Inquiry::Knock() {
  knock_.reset();
  // The limit falls just short of the next attempt, which would replace this knock.
  knock_ = std::make_unique<Survey>(plan_, Survey::Depth::kKnock,
                                    0.95 * plan_->options.attempt_timeout, [this] {
                                      OnKnocked();
                                      after_();
                                    });
  if (knock_->done()) OnKnocked();
}

bool Inquiry::knock_unanswered() const { return knock_ && !knock_->seen().addresses.empty(); }

void Inquiry::OnKnocked() {
  const std::unique_ptr<Survey> knock = std::move(knock_);
  if (knock->found_open_port()) return on_outcome_(Outcome::kOpen);
  std::vector<int> errors = Errors(knock->seen());
  const bool silent = knock->seen().lookup.kind == Lookup::Kind::kSilent ||
                      std::count(errors.begin(), errors.end(), -1) > 0;
  if (!silent) TakeSurvey();
  // Explaining costs more than knocking, so an unchanged answer is explained once a second.
  if (errors != knock_errors_ || Now() - believed_at_ >= kSecond) Believe(knock->Report(), true);
  knock_errors_ = std::move(errors);
  took_ = Now() - knock->began();
  on_outcome_(silent ? Outcome::kSilent : Outcome::kDeclined);
}

void Inquiry::Diagnose() {
  survey_wanted_ = !survey_ && surveys >= kMostSurveys;
  if (survey_ || survey_wanted_) return;
  ++surveys;
  survey_ =
      std::make_unique<Survey>(plan_, Survey::Depth::kFull, plan_->options.attempt_timeout, [this] {
        OnSurveyed();
        after_();
      });
  if (survey_->done()) OnSurveyed();
}

void Inquiry::OnSurveyed() {
  const std::unique_ptr<Survey> survey = TakeSurvey();
  const Observation seen = survey->Report();
  const bool works = !Explain(*plan_, seen).cause;
  Believe(seen, std::exchange(worked_before_, works) || !works);
  took_ = Now() - survey->began();
  on_outcome_(works ? Outcome::kWorks : Outcome::kFailed);
}

std::unique_ptr<Survey> Inquiry::TakeSurvey() {
  survey_wanted_ = false;
  if (survey_) --surveys;
  return std::move(survey_);
}

bool Inquiry::Review() {
  if (survey_wanted_) Diagnose();
  // A knock has no more to say than a survey, but may have been silent for longer.
  for (const Survey* running : {survey_.get(), knock_.get()}) {
    if (running == nullptr) continue;
    const absl::Duration age = Now() - running->began();
    if (age < 0.9 * Schedule::kSilence || age < 2 * took_) continue;
    Believe(running->Report(), age >= 0.9 * kSecond);
    return true;
  }
  return false;
}

void Inquiry::Conclude(bool attempt_unanswered) {
  Review();
  if (failure_.cause) return;
  if (const Survey* running = survey_ ? survey_.get() : knock_.get()) {
    return Believe(running->Report(), true);
  }
  Observation seen;
  seen.addresses.emplace_back().grpc = {
      attempt_unanswered ? Verdict::Kind::kSilent : Verdict::Kind::kFailed,
      "gRPC failed to connect, and time ran out before a diagnosis"};
  Believe(seen, true);
}

void Inquiry::Record(const Health& health, const std::optional<Address>& peer) {
  Observation seen;
  AddressObservation& one = seen.addresses.emplace_back();
  one.address = peer;
  one.grpc.kind = Verdict::Kind::kConnected;
  one.health = health;
  Believe(seen, true);
}

void Inquiry::Reset() {
  knock_.reset();
  TakeSurvey();
  failure_ = {};
  worked_before_ = false;
  took_ = absl::ZeroDuration();
  knock_errors_ = {};
}

void Inquiry::Believe(const Observation& seen, bool worth_logging) {
  failure_ = ExplainFailure(*plan_, seen);
  ++version_;
  worth_logging_ = worth_logging;
  believed_at_ = Now();
  knock_errors_.clear();
}

}  // namespace redial::internal
