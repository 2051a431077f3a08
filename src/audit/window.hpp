#pragma once

#include <memory>
#include <span>

#include "audit/audit_input.hpp"
#include "audit/file_state.hpp"

namespace gpudiff::audit {

/// A checkpoint on disk that has its figures. One that is known from its record is opened when it is first needed.
struct measured_save {
  save source;
  /// From before the read, so that a change during it shows later.
  std::string stamp;
  audit_input input;
  /// What the input's moves are from.
  std::weak_ptr<measured_save> compared_with{};

  [[nodiscard]] bool has_changed(file_state const& now) const { return !now.exists || now.stamp != stamp; }
};
using shared_save = std::shared_ptr<measured_save>;

/// Measures checkpoints a window at a time, and copes with those that vanish meanwhile.
class window {
 public:
  explicit window(audit_job const& context) : context_{context} {}

  /// The first of `upcoming`. If it has not been read yet, it is, together with the next few.
  /// `before` is the checkpoint to compare it with, and `usual` the last good one. Both may be null.
  shared_save next(std::span<save const> upcoming, shared_save before, checkpoint_figures const* usual,
                   std::optional<double> previous_step);

  /// Sets the moves of `current`. They are empty, and this is false, if `baseline` is null or its files are gone.
  bool compare(measured_save& current, shared_save const& baseline);

 private:
  bool reopen(measured_save& known);
  void fill(std::span<save const> upcoming, shared_save before, std::vector<std::string> usual_names,
            std::optional<double> previous_step);

  audit_job const& context_;
  std::deque<shared_save> ready_;
  bool has_announced_ = false;
};

}  // namespace gpudiff::audit
