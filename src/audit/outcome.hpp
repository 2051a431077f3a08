#pragma once

#include <map>
#include <set>
#include <string>
#include <vector>

#include "audit/audit_job.hpp"
#include "audit/rules/record.hpp"
#include "report/change_map.hpp"

namespace gpudiff::audit {

/// What a report needs of the runs. It keeps little of each record, so that a run of any length fits.
class outcome {
 public:
  /// A deleted checkpoint shows in the charts and nowhere else. An extra, such as last.ckpt, shows everywhere else.
  enum class standing { present, pending, deleted, extra };

  explicit outcome(std::vector<std::string> accepts) : accepts_{accepts}, unmatched_accepts_{std::move(accepts)} {}

  void begin_run(std::string path);
  /// `key` is what its descendants call it.
  void add(record const& entry, standing state, std::string const& key);
  void add_unread(std::string const& name) { unread_.insert(name); }
  void add_stale(std::string const& path, std::string const& limit);
  /// Passes it on, unless another checkpoint gave the same.
  void warn_once(audit_job const& context, notice const& found);

  /// Whether an --accept matches its path or its name.
  bool is_named_for_accepting(std::string const& path);
  [[nodiscard]] std::vector<std::string> const& unmatched_accepts() const { return unmatched_accepts_; }

  [[nodiscard]] report to_report() const;

 private:
  struct audited {
    std::string path;
    std::optional<file_format> format;
    audit::verdict verdict;
    std::vector<finding> findings;
    double moved;
    std::optional<double> step, loss, evaluation_loss;
    std::size_t run;
    bool is_accepted, has_recovered;
    std::string descends_from{};
  };
  struct audited_run {
    std::string path;
    value first_bad{}, last_good{};
  };
  /// A bad checkpoint, and the one finding that stands for all its descendants.
  struct ancestor {
    std::string path;
    finding cause;
    std::size_t descendants = 0, first_descendant = 0;
  };

  double add_to_charts(record const& entry, standing state);
  void add_checkpoint(record const& entry, standing state, double moved);
  void add_descendant(ancestor& source, std::size_t descendant);
  /// Moves the blame for the last checkpoint's error to the one where it began.
  void trace_back(ancestor& source);
  [[nodiscard]] std::vector<chart> charts() const;
  [[nodiscard]] audited_run const& leading_run() const;
  [[nodiscard]] object describe(audited const& entry) const;
  void add_headline(report& result) const;

  std::vector<std::string> accepts_, unmatched_accepts_;
  std::vector<audited> checkpoints_;
  /// In that list, by path.
  std::map<std::string, std::size_t> places_;
  std::vector<audited_run> runs_;
  /// Of the current run, by key.
  std::map<std::string, ancestor> ancestors_;
  /// The current run's good checkpoints since its last bad or accepted one, deleted ones too: where each is in
  /// `checkpoints_`, if it is, and in the charts.
  std::vector<std::pair<std::optional<std::size_t>, std::size_t>> good_places_;
  std::set<std::string> unread_, warned_;
  std::vector<std::string> stale_;
  std::vector<std::string> steps_;
  std::vector<std::uint64_t> bad_steps_;
  change_map by_layer_;
  change_map by_module_;
};

}  // namespace gpudiff::audit
