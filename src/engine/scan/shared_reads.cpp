#include "engine/scan/shared_reads.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "core/ranges.hpp"
#include "core/scope_exit.hpp"
#include "core/stopwatch.hpp"

namespace gpudiff {

shared_reads::member::member(shared_reads& team, std::size_t inputs) : team_{team}, inputs_{inputs} {
  std::lock_guard const lock{team_.mutex_};
  number_ = team_.admitted_++;
  ++team_.members_;
  ++team_.running_;
  team_.inputs_ += inputs_;
}

shared_reads::member::~member() {
  std::lock_guard const lock{team_.mutex_};
  --team_.members_;
  --team_.running_;
  team_.inputs_ -= inputs_;
  team_.thread_freed_.notify_one();
  team_.member_paused_.notify_one();
}

void shared_reads::member::scan(scan_plan const& plan) {
  stopwatch const clock;
  waiting_ = {&plan, std::vector<std::size_t>(plan.items.size())};
  std::iota(waiting_.items.begin(), waiting_.items.end(), 0);
  std::size_t tensors = 0;
  for (scan_item const& item : plan.items) tensors += item.inputs.size();
  served_ = {};
  std::future<void> outcome = served_.get_future();

  std::unique_lock lock{team_.mutex_};
  team_.waiting_.emplace(number_, this);
  team_.tensors_per_input_ = std::max(team_.tensors_per_input_, divide_up(tensors, inputs_));
  --team_.running_;
  team_.thread_freed_.notify_one();
  team_.member_paused_.notify_one();
  lock.unlock();
  outcome.wait();
  lock.lock();
  team_.thread_freed_.wait(lock, [&] { return team_.running_ < team_.threads_; });
  ++team_.running_;
  seconds_lent_ += clock.seconds();
  outcome.get();
}

shared_reads::shared_reads(device_set& devices, device_choice choice, unsigned threads, activity& watcher)
    : scanner_{devices, choice, threads, watcher}, threads_{threads}, watcher_{watcher} {}

std::unique_ptr<shared_reads::member> shared_reads::admit(std::size_t inputs) {
  // Each costs a job about a kilobyte.
  constexpr std::size_t most_tensors = 200'000;
  std::unique_lock lock{mutex_};
  // Until one job has made a plan, the size of these models is unknown.
  member_paused_.wait(lock, [&] { return running_ < (tensors_per_input_ == 0 ? 1 : threads_); });
  if (members_ != 0 && (inputs_ + inputs) * tensors_per_input_ > most_tensors) return nullptr;
  lock.unlock();
  return std::make_unique<member>(*this, inputs);
}

void shared_reads::serve() {
  for (;;) {
    std::unique_lock lock{mutex_};
    member_paused_.wait(lock, [&] { return waiting_.size() == members_; });
    if (members_ == 0) return;
    try {
      std::vector<member*> const members = vector_from(waiting_, [](auto const& entry) { return entry.second; });
      lock.unlock();
      run_round(members);
    } catch (std::bad_alloc const&) {
      // Merging ran out of memory, which each job may have enough of alone.
      if (!lock.owns_lock()) lock.lock();
      std::exception_ptr const failure = failure_to_pass_on();
      while (!waiting_.empty()) release(*waiting_.begin()->second, failure);
    }
  }
}

void shared_reads::run_round(std::vector<member*> const& members) {
  std::vector<waiting_plan*> const plans = vector_from(members, [&](member* const one) { return &one->waiting_; });
  merged_plan const merged = merge_plans(plans);
  std::exception_ptr failure;
  try {
    run_merged(merged, members);
  } catch (std::exception const&) {
    failure = failure_to_pass_on();
  }
  std::lock_guard const lock{mutex_};
  for (std::size_t i = 0; i < members.size(); ++i) {
    if (merged.shares[i].takes_part && (failure || members[i]->waiting_.items.empty())) release(*members[i], failure);
  }
}

void shared_reads::run_merged(merged_plan const& merged, std::vector<member*> const& members) {
  plan_share total;
  for (std::size_t i = 0; i < members.size(); ++i) {
    members[i]->bytes_saved_ += merged.shares[i].bytes_alone - merged.shares[i].bytes;
    total.bytes += merged.shares[i].bytes;
    total.bytes_alone += merged.shares[i].bytes_alone;
  }
  watcher_.bytes_planned -= total.bytes_alone - total.bytes;
  stopwatch const clock;
  std::atomic<std::uint64_t> bytes_read = 0;
  // The count differs from the plan's after a failure, and for packed weights. Each bears its share of it.
  scope_exit const share_out{[&] {
    double const seconds_per_byte =
        clock.seconds() / static_cast<double>(std::max<std::uint64_t>(total.bytes_alone, 1));
    for (std::size_t i = 0; i < members.size(); ++i) {
      plan_share const& share = merged.shares[i];
      members[i]->seconds_lent_ -= seconds_per_byte * static_cast<double>(share.bytes_alone);
      if (share.bytes == 0) continue;
      auto const own =
          static_cast<std::uint64_t>(std::llround(static_cast<long double>(bytes_read) / total.bytes * share.bytes));
      members[i]->bytes_read_ += own;
      bytes_read -= own;
      total.bytes -= share.bytes;
    }
  }};
  scanner_.scan(merged.plan, total.bytes_alone, 0, bytes_read);
}

std::exception_ptr shared_reads::failure_to_pass_on() {
  try {
    throw;
  } catch (std::exception const& failure) {
    auto const* const known = dynamic_cast<error const*>(&failure);
    if (known != nullptr && known->code() == errc::device) device_fault_ = failure.what();
    return std::make_exception_ptr(shared_scan_failed{failure.what()});
  }
}

void shared_reads::release(member& served, std::exception_ptr const& failure) {
  waiting_.erase(served.number_);
  if (failure) {
    served.served_.set_exception(failure);
  } else {
    served.served_.set_value();
  }
}

}  // namespace gpudiff
