#pragma once

#include <algorithm>
#include <array>
#include <vector>

#include "kernels/backend.hpp"
#include "kernels/cuda/tile_kernels.cuh"

namespace gpudiff::kernels {

/// Large enough that a copy runs near the bus's rate, and that the launches of all lanes fill a card. The odd kilobytes
/// are for padding.
constexpr batch_limits gpu_limits{
    .input_bytes = (4 << 20) + (64 << 10), .output_bytes = 2 << 20, .segments = 2048, .histogram_tables = 8};

/// A slot's part of the pinned slab.
struct alignas(256) slot_memory {
  std::array<u8, gpu_limits.input_bytes> input;
  std::array<u8, gpu_limits.output_bytes> output;
  std::array<task, gpu_limits.segments> tasks;
  std::array<partial, gpu_limits.segments> partials;
  std::array<used_bin, 2 * table_bins> used_bins;
  std::array<bins_partial, gpu_limits.histogram_tables + 1> lists;
};

/// A slot's part of the slab on the device.
struct alignas(256) slot_device_memory {
  std::array<u8, gpu_limits.input_bytes> input;
  std::array<u8, gpu_limits.output_bytes> output;
  std::array<task, gpu_limits.segments> tasks;
  std::array<partial, gpu_limits.segments> partials;
  std::array<u32, gpu_limits.histogram_tables * table_bins> bins;
  std::array<used_bin, gpu_limits.histogram_tables * table_bins> used_bins;
  std::array<bins_partial, gpu_limits.histogram_tables + 1> lists;
};

template <typename T, std::size_t Count>
device_buffer<T> buffer_in(std::array<T, Count>& on_device) {
  return {on_device.data(), Count};
}

/// One half of a double buffer. Its stream orders upload, kernels and download; its event guards every reuse.
class staging_slot {
 public:
  staging_slot(slot_memory& memory, slot_device_memory& on_device)
      : host_input_{memory.input},
        host_output_{memory.output},
        host_tasks_{memory.tasks},
        host_partials_{memory.partials},
        host_lists_{memory.lists},
        host_used_bins_{memory.used_bins},
        input_{buffer_in(on_device.input)},
        output_{buffer_in(on_device.output)},
        tasks_{buffer_in(on_device.tasks)},
        partials_{buffer_in(on_device.partials)},
        bins_{buffer_in(on_device.bins)},
        used_bins_{buffer_in(on_device.used_bins)},
        lists_{buffer_in(on_device.lists)} {
    // These are downloaded with gaps that no kernel writes.
    output_.zero_async(output_.capacity(), queue_.get());
    partials_.zero_async(partials_.capacity(), queue_.get());
    used_bins_.zero_async(host_used_bins_.size(), queue_.get());
  }

  batch& acquire(std::size_t input_bytes, std::size_t output_bytes) {
    clear(batch_);
    batch_.input = std::as_writable_bytes(host_input_.at_least(input_bytes));
    batch_.output = std::as_writable_bytes(host_output_.at_least(output_bytes));
    return batch_;
  }

  void submit_async(device_pointer<i32> sigmoid_terms) {
    std::size_t const count = batch_.segments.size();
    if (count == 0) return;  // These tiles are only copied or hashed.
    reserve(count);
    std::array<u32, variant_count + 1> const starts = arrange_tasks();
    if (tables_ != 0) {
      bins_.reserve(std::size_t{tables_} * table_bins);
      bins_.zero_async(std::size_t{tables_} * table_bins, queue_.get());
    }
    input_.upload_async(host_input_.first(batch_.input_used), queue_.get());
    tasks_.upload_async(host_tasks_.first(count), queue_.get());
    for (u32 variant = 0; variant < variant_count; ++variant) {
      if (starts[variant] == starts[variant + 1]) continue;
      device_batch const view{tasks_.get(),    starts[variant], input_.get(), output_.get(),
                              partials_.get(), bins_.get(),     sigmoid_terms};
      launch_tasks_async(variant, view, starts[variant + 1] - starts[variant], queue_.get());
    }
    partials_.download_async(host_partials_.first(count), queue_.get());
    output_.download_async(host_output_.first(batch_.output_used), queue_.get());
    if (tables_ != 0) list_bins_async();
    finished_.record(queue_.get());
  }

  batch const& receive() {
    if (batch_.segments.empty()) return batch_;
    finished_.wait();
    std::span<partial const> const results = host_partials_.first(batch_.segments.size());
    batch_.partials.assign(results.begin(), results.end());
    if (tables_ != 0) collect_bins();
    return batch_;
  }

 private:
  /// The part of a histogram's run that lies in this batch.
  struct histogram_run {
    u32 last_segment;
    u32 first_table;
    u32 end_table;
  };

  void reserve(std::size_t segments) {
    input_.reserve(batch_.input.size());
    tasks_.reserve(segments);
    if (output_.reserve(batch_.output.size())) output_.zero_async(output_.capacity(), queue_.get());
    if (partials_.reserve(segments)) partials_.zero_async(segments, queue_.get());
  }

  /// Groups the segments by variant and gives each histogram run its tables. Returns where each group starts.
  std::array<u32, variant_count + 1> arrange_tasks() {
    std::array<u32, variant_count + 1> starts{};
    for (segment const& work : batch_.segments) ++starts[variant_of(work) + 1];
    for (u32 variant = 0; variant < variant_count; ++variant) starts[variant + 1] += starts[variant];
    std::array<u32, variant_count + 1> next = starts;
    std::span<task> const tasks = host_tasks_.first(batch_.segments.size());
    runs_.clear();
    tables_ = 0;
    std::array<std::size_t, 256> open_runs{};  // For each `run`, one more than its index in `runs_`.
    for (u32 index = 0; index < tasks.size(); ++index) {
      segment const& work = batch_.segments[index];
      task& added = tasks[next[variant_of(work)]++] = {work, index, 0};
      if (work.kind != kernel::histogram) continue;
      std::size_t& open = open_runs[work.run];
      if (open == 0) {
        runs_.push_back({index, tables_, tables_ + work.digits.tables()});
        tables_ = runs_.back().end_table;
        open = runs_.size();
      }
      runs_[open - 1].last_segment = index;
      added.first_table = runs_[open - 1].first_table;
      if (work.ends_run) open = 0;
    }
    return starts;
  }

  [[nodiscard]] std::span<used_bin> first_bins() const {
    return host_used_bins_.first(std::min<std::size_t>(host_used_bins_.size(), std::size_t{tables_} * table_bins));
  }

  /// Asking how many bins are used would mean waiting, so a fixed number comes back, which is nearly always enough.
  void list_bins_async() {
    if (used_bins_.reserve(bins_.capacity())) used_bins_.zero_async(host_used_bins_.size(), queue_.get());
    lists_.reserve(bins_.capacity() / table_bins + 1);
    lists_.zero_async(tables_ + 1, queue_.get());
    launch_compaction_async({bins_.get(), used_bins_.get(), lists_.get()}, tables_, queue_.get());
    lists_.download_async(host_lists_.first(tables_ + 1), queue_.get());
    used_bins_.download_async(first_bins(), queue_.get());
  }

  void collect_bins() {
    std::span<bins_partial const> const lists = host_lists_.first(tables_ + 1);
    std::size_t const used = lists[0].end;
    std::span<used_bin> piece = first_bins().first(std::min(used, first_bins().size()));
    found_.assign(piece.begin(), piece.end());
    while (found_.size() < used) {
      piece = host_used_bins_.first(std::min(used - found_.size(), host_used_bins_.size()));
      used_bins_.download_async(piece, queue_.get(), found_.size());
      finished_.record(queue_.get());
      finished_.wait();
      found_.insert(found_.end(), piece.begin(), piece.end());
    }
    for (std::size_t index = 0; index < batch_.segments.size(); ++index) {
      if (batch_.segments[index].kind == kernel::histogram) batch_.partials[index].bins = {0, 0};
    }
    for (histogram_run const& run : runs_) {
      auto const begin = static_cast<u32>(batch_.bins.size());
      for (u32 table = run.first_table; table < run.end_table; ++table) {
        for (u32 i = lists[table + 1].begin; i < lists[table + 1].end; ++i)
          batch_.bins.push_back({(table - run.first_table) * table_bins + found_[i].digit, found_[i].count});
      }
      batch_.partials[run.last_segment].bins = {begin, static_cast<u32>(batch_.bins.size())};
    }
  }

  batch batch_;
  std::vector<histogram_run> runs_;
  std::vector<used_bin> found_;
  u32 tables_ = 0;
  pinned_buffer<u8> host_input_;
  pinned_buffer<u8> host_output_;
  pinned_buffer<task> host_tasks_;
  pinned_buffer<partial> host_partials_;
  pinned_buffer<bins_partial> host_lists_;
  std::span<used_bin> host_used_bins_;
  device_buffer<u8> input_;
  device_buffer<u8> output_;
  device_buffer<task> tasks_;
  device_buffer<partial> partials_;
  device_buffer<u32> bins_;
  device_buffer<used_bin> used_bins_;
  device_buffer<bins_partial> lists_;
  event finished_;
  stream queue_;  // Last, so that it drains before any buffer is freed.
};

}  // namespace gpudiff::kernels
