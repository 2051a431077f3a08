#pragma once

#include "engine/measures/parts.hpp"
#include "formats/folders/vocabulary.hpp"
#include "models/parts.hpp"
#include "ops/framework/context.hpp"

// What `--inside` says of one tensor in `diff` and `stats`.
namespace gpudiff {

/// Its size does not grow with the tensor's.
struct inside_summary {
  struct part {
    std::uint64_t index;
    kernels::row_sums sums;
    std::optional<std::string> label{};
  };

  tensor_parts parts;
  /// The parts that changed, or of one tensor those that are all zero.
  std::uint64_t counted = 0;
  /// The parts that moved most, or the largest.
  std::vector<part> top{};
  std::optional<std::uint64_t> peak_position{};
  /// For a picture: the largest rel_l2 or rms in each of some equal stretches of parts.
  std::vector<double> profile{};
};

/// Whether the job has --inside, or writes a page.
bool looks_inside(job const& task);

/// The measure of a pair's difference, or without `b` of one tensor. It fills `summary`, whose `parts` are set.
parts_measure inside_measure(tensor const& a, tensor const* b, inside_summary& summary,
                             kernels::tolerance allowed = {});

/// Gives tokens their text, from the tokenizer of a model or of the part of it that they belong to.
class token_labeller {
 public:
  token_labeller(op_context& context, model const& input) : context_{context}, input_{input} {}

  /// Labels what is not labelled yet. The tokenizer is read at the first token.
  void label(std::string const& tensor_name, inside_summary& summary);

 private:
  row_names read_tokens_in(std::string const& folder);

  op_context& context_;
  model const& input_;
  std::map<std::string, row_names> tokens_by_folder_;
};

struct named_summary {
  tensor const* entry;
  inside_summary const* summary;
};

object describe_change_inside(inside_summary const& summary);
object describe_sizes_inside(inside_summary const& summary, std::uint64_t values);
table table_of_changes_inside(std::vector<named_summary> tensors);
table table_of_sizes_inside(std::string title, std::vector<named_summary> tensors);
/// A strip for each of the first tensors of those tables.
chart chart_of_insides(std::string title, std::string quantity, std::vector<named_summary> tensors);

}  // namespace gpudiff
