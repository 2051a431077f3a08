#include "ops/inside/inside.hpp"

#include <algorithm>
#include <cmath>

#include "core/text.hpp"
#include "io/paths.hpp"

namespace gpudiff {
namespace {

constexpr std::size_t top_parts = 10;
constexpr std::size_t profile_cells = 128;

void summarise(part_figures const& found, bool is_pair, double values_in_part, inside_summary& summary) {
  // A value that is not finite outranks any size.
  auto const rank = [is_pair](kernels::row_sums const& sums) {
    return std::pair{sums.has_non_finite, is_pair ? sums.dd : sums.aa};
  };
  summary.peak_position = found.peak_position;
  summary.profile.assign(std::min(found.parts.size(), profile_cells), 0);
  for (std::size_t i = 0; i < found.parts.size(); ++i) {
    kernels::row_sums const& sums = found.parts[i];
    bool const is_listed = is_pair ? sums.has_changed != 0 : sums.aa != 0 || sums.has_non_finite != 0;
    if (is_listed == is_pair) ++summary.counted;
    if (!is_listed) continue;
    double const relative = sums.aa > 0 ? sums.dd / sums.aa : 1;
    double& cell = summary.profile[i * summary.profile.size() / found.parts.size()];
    cell = sums.has_non_finite != 0 ? chart::not_finite
                                    : std::max(cell, std::sqrt(is_pair ? relative : sums.aa / values_in_part));
    if (summary.top.size() == top_parts && rank(sums) <= rank(summary.top.back().sums)) continue;
    auto const place =
        std::ranges::partition_point(summary.top, [&](auto const& other) { return rank(other.sums) >= rank(sums); });
    summary.top.insert(place, {i, sums});
    if (summary.top.size() > top_parts) summary.top.pop_back();
  }
}

}  // namespace

bool looks_inside(job const& task) { return task.flag("inside") || writes_page(task); }

parts_measure inside_measure(tensor const& a, tensor const* b, inside_summary& summary, kernels::tolerance allowed) {
  double const values_in_part = static_cast<double>(a.count()) / static_cast<double>(summary.parts.count);
  return {a,
          b,
          {summary.parts.count, summary.parts.run_length},
          [&summary, is_pair = b != nullptr, values_in_part](part_figures const& found) {
            summarise(found, is_pair, values_in_part, summary);
          },
          allowed};
}

row_names token_labeller::read_tokens_in(std::string const& folder) {
  if (input_.index->format == file_format::gguf) return tokens_of_gguf(input_.index->metadata);
  if (input_.index->settings.empty()) return {};
  try {
    std::vector<side_file> files = context_.open_side_files(input_, holds_vocabulary);
    std::erase_if(files, [&](side_file const& file) { return parent_of(file.name) != folder; });
    return read_tokens(files);
  } catch (error const& cause) {
    if (cause.code() == errc::interrupted) throw;
    context_.warn(formatted("{}: its tokens are shown without their text: {}", input_.path, cause.what()));
    return {};
  }
}

void token_labeller::label(std::string const& tensor_name, inside_summary& summary) {
  auto const has_label = [](inside_summary::part const& one) { return one.label.has_value(); };
  if (summary.parts.kind != part_kind::token || std::ranges::all_of(summary.top, has_label)) return;
  // A pipeline's text_encoder_2 goes with its tokenizer_2.
  std::string const part = tensor_name.substr(0, tensor_name.find('.'));
  bool const is_of_pipeline =
      part.starts_with("text_encoder") && !input_.index->settings_in("config.json", part + ".").is_null();
  std::string const folder = is_of_pipeline ? replace_all(part, "text_encoder", "tokenizer") : "";
  if (!tokens_by_folder_.contains(folder)) tokens_by_folder_[folder] = read_tokens_in(folder);
  row_names const& tokens = tokens_by_folder_[folder];
  for (inside_summary::part& one : summary.top) {
    if (auto const found = tokens.find(one.index); found != tokens.end() && !one.label) one.label = found->second;
  }
}

}  // namespace gpudiff
