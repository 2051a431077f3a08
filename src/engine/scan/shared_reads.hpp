#pragma once

#include <condition_variable>
#include <future>
#include <map>
#include <memory>
#include <mutex>
#include <stdexcept>

#include "engine/scan/merge_plans.hpp"
#include "engine/scan/scanner.hpp"

namespace gpudiff {

/// Thrown into each job that had a part in a shared scan that failed. Whose fault it was shows when they run alone.
class shared_scan_failed : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// Lets jobs on threads of their own share their scans. Each waits with its plan until all do, and then one scan serves
/// them. Between scans, no more of them run at once than there are threads. One thread calls `admit`, then `serve`.
class shared_reads {
 public:
  /// A job's place in it. The others wait for that job while this lives.
  class member {
   public:
    member(shared_reads& team, std::size_t inputs);
    ~member();

    void scan(scan_plan const& plan);

    [[nodiscard]] scanner const& placement() const { return team_.scanner_; }
    [[nodiscard]] std::uint64_t bytes_read() const { return bytes_read_; }
    /// What it asked for and another job read.
    [[nodiscard]] std::uint64_t bytes_saved() const { return bytes_saved_; }
    /// The time in `scan` that went to other jobs' work.
    [[nodiscard]] double seconds_lent() const { return seconds_lent_; }

   private:
    friend shared_reads;

    shared_reads& team_;
    std::size_t number_;
    std::size_t inputs_;
    waiting_plan waiting_{};
    std::promise<void> served_;
    std::uint64_t bytes_read_ = 0;
    std::uint64_t bytes_saved_ = 0;
    double seconds_lent_ = 0;
  };

  shared_reads(device_set& devices, device_choice choice, unsigned threads, activity& watcher);

  /// Waits until a thread is free for another job with this many inputs. Null if the jobs so far have so many tensors
  /// that memory allows no more; the first is always admitted.
  std::unique_ptr<member> admit(std::size_t inputs);

  /// Runs scans until all members have left.
  void serve();

  /// The message of a GPU's fault that ended a scan, if one did.
  [[nodiscard]] std::string const& device_fault() const { return device_fault_; }

 private:
  void run_round(std::vector<member*> const& members);
  void run_merged(merged_plan const& merged, std::vector<member*> const& members);
  /// For the members of a scan that has just thrown.
  std::exception_ptr failure_to_pass_on();
  void release(member& served, std::exception_ptr const& failure);

  scanner scanner_;
  unsigned threads_;
  activity& watcher_;
  std::string device_fault_;

  std::mutex mutex_;
  std::condition_variable member_paused_;
  std::condition_variable thread_freed_;
  std::size_t admitted_ = 0;
  std::size_t members_ = 0;
  std::size_t running_ = 0;
  std::size_t inputs_ = 0;
  std::size_t tensors_per_input_ = 0;
  std::map<std::size_t, member*> waiting_;  ///< by number, so that merging does not depend on who came first
};

}  // namespace gpudiff
