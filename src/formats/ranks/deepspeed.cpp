#include "formats/ranks/readers.hpp"

#include <algorithm>
#include <array>
#include <utility>

#include "core/json.hpp"
#include "core/ranges.hpp"
#include "core/text.hpp"
#include "formats/ranks/zero_states.hpp"
#include "formats/torch/globals.hpp"
#include "formats/torch/read.hpp"
#include "formats/unread.hpp"
#include "io/paths.hpp"

namespace gpudiff::ranks {
namespace {

constexpr char const* whole_model_file = "mp_rank_00_model_states.pt";
constexpr std::string_view zero_prefix = "zero_pp_rank_";
constexpr std::string_view model_suffix = "_mp_rank_00_model_states.pt";
constexpr std::string_view optimizer_suffix = "_mp_rank_00_optim_states.pt";

struct step_files {
  /// In stage 3 each rank has a file of model states. Before it, only the first has.
  bool is_stage_3 = false;
  names_by_rank models;
  names_by_rank optimizers;
  std::string optimizer_pattern = formatted("{}*{}", zero_prefix, optimizer_suffix);
  bool has_offloaded_tensors = false;
};

step_files list_step(store const& files, std::string const& folder) {
  step_files step;
  auto const add = [&](names_by_rank& names, std::uint64_t rank, std::string const& name) {
    if (!names.emplace(rank, name).second)
      fail(errc::corrupt_file, "{}: {} and {} are both rank {}'s, from two saves", folder, names[rank], name, rank);
  };
  for (std::string const& name : files.list(folder)) {
    bool const is_bf16 = name.starts_with("bf16_");
    if (name == whole_model_file) {
      add(step.models, 0, name);
    } else if (auto const rank = number_between(name, zero_prefix, model_suffix)) {
      add(step.models, *rank, name);
      step.is_stage_3 = true;
    } else if (auto const owner = number_between(name.substr(is_bf16 ? 5 : 0), zero_prefix, optimizer_suffix)) {
      add(step.optimizers, *owner, name);
      step.optimizer_pattern = formatted("{}{}*{}", is_bf16 ? "bf16_" : "", zero_prefix, optimizer_suffix);
    } else if (is_deepspeed_file(name)) {
      fail(errc::unsupported,
           "{}: {} is from a run with tensor, pipeline or expert parallelism, which is unsupported for DeepSpeed; "
           "name one file to read it alone",
           folder, name);
    }
    step.has_offloaded_tensors = step.has_offloaded_tensors || name == "offloaded_tensors";
  }
  return step;
}

class step_reader {
 public:
  step_reader(std::string const& folder, open_options const& options)
      : folder_{folder},
        options_{options},
        step_{list_step(*options.files, folder)},
        reads_all_{!contains(std::array{"", "module", "fp32"}, options.root)} {
    whole_.format = file_format::torch;
  }

  checkpoint read() {
    if (step_.models.empty()) fail_missing_rank(folder_, "0", formatted("file that ends in {}", whole_model_file));
    std::string const model_pattern = formatted("{}*{}", zero_prefix, model_suffix);
    require_all_ranks(folder_, step_.models, 1, model_pattern);
    for (auto const& [rank, name] : step_.models) read_file(rank, name, &step_reader::read_model_states);
    if (step_.is_stage_3 && step_.has_offloaded_tensors)
      fail(errc::unsupported, "{}: its weights were offloaded to NVMe, which is unsupported", folder_);
    // Before stage 3 the model is whole without the optimizer's files, and people delete them to save space.
    bool const needs_partitions = step_.is_stage_3 || options_.root == "fp32";
    require_all_ranks(folder_, step_.optimizers, needs_partitions ? step_.models.size() : 0, step_.optimizer_pattern);
    for (auto const& [rank, name] : step_.optimizers) read_file(rank, name, &step_reader::read_optimizer_states);
    if (step_.is_stage_3) {
      require_all_ranks(folder_, step_.models, step_.optimizers.size(), model_pattern);
      use_joined(join_stage_3());
    } else if (std::vector<tensor> masters = join_masters(); options_.root == "fp32") {
      if (masters.empty()) fail(errc::unsupported, "{}: its FP32 weights are in a form that is unsupported", folder_);
      use_joined(std::move(masters));
    }
    append_tensors(whole_, std::move(module_), reads_all_ ? "module." : "");
    whole_.has_other_parts = !reads_all_;
    with_context(folder_, [&] {
      sort_tensors(whole_);
      if (reads_all_) select_root(whole_, options_.root);
    });
    return std::move(whole_);
  }

 private:
  void read_file(std::uint64_t rank, std::string const& name,
                 checkpoint (step_reader::*read_states)(std::uint64_t, rank_file const&)) {
    rank_file const file = open_rank_file(*options_.files, join_path(folder_, name));
    checkpoint const part = with_context(file.path(), [&] { return (this->*read_states)(rank, file); });
    absorb_rank(whole_, file, part, "", options_);
  }

  void read_module(rank_file const& file, checkpoint& part) {
    pickle::heap const& objects = file.saved.objects;
    for (char const* key : {"ds_autoep_layers", "autoep_layers"}) {
      if (!objects.sequence(objects.get(file.saved.root, key)).empty())
        fail(errc::unsupported, "its experts were partitioned by AutoEP, which is unsupported");
    }
    if (objects.pairs(objects.get(file.saved.root, "module")).empty())
      fail(errc::unsupported, "it has no state dict under 'module', which is unsupported");
    model_ = read_zero_model(file.saved);
    part = torch::as_whole(torch::read_rank(file.saved, file.path(), options_.root.empty() ? "" : "module",
                                            std::array<char const*, 1>{"module"}));
    module_ = std::move(part.tensors);
    whole_.metadata = part.metadata;
    if (step_.is_stage_3)
      std::erase_if(part.unread, [](unread_part const& other) { return other.name == "frozen_param_fragments"; });
  }

  checkpoint read_model_states(std::uint64_t rank, rank_file const& file) {
    checkpoint part;
    if (rank == 0) {
      read_module(file, part);
    } else {
      torch::note_foreign_globals(file.saved.objects, file.path(), part);
      std::string const own = to_json(torch::scalars_in(file.saved.objects, file.saved.root)["global_steps"]);
      if (std::string const first = to_json(whole_.metadata["global_steps"]); own != first)
        fail(errc::corrupt_file, "it is from step {}, but rank 0's file is from step {}", own, first);
      if (!reads_all_ && !model_.buffers.empty()) part.unread.push_back({"buffers of the other ranks", false});
    }
    if (step_.is_stage_3) frozen_shares_.push_back(read_frozen_shares(file, model_.frozen));
    if (!reads_all_) return part;
    part = torch::read(file.saved, file.path(), ".");
    std::erase_if(part.tensors, [&](tensor const& entry) {
      return (entry.name.starts_with("module.") && (rank == 0 || entry.count() == 0)) ||
             (entry.name.starts_with("frozen_param_fragments.") && step_.is_stage_3);
    });
    append_tensors(whole_, std::move(part.tensors), rank == 0 ? "" : formatted("rank_{}.", rank));
    return part;
  }

  checkpoint read_optimizer_states(std::uint64_t rank, rank_file const& file) {
    zero_optimizer const& state = optimizers_.emplace_back(read_zero_optimizer(file));
    if (state.ranks > step_.optimizers.size()) {
      std::string const next = std::to_string(step_.optimizers.size());
      fail(errc::corrupt_file, "it is one of {} ranks' files, and rank {} is missing: there is no {}", state.ranks,
           next, replace_all(step_.optimizer_pattern, "*", next));
    }
    if (state.ranks != 0 && state.ranks < step_.optimizers.size()) {
      fail(errc::corrupt_file, "it is one of {} ranks' files, but the folder has {}; the rest are from another save",
           state.ranks, step_.optimizers.size());
    }
    if (state.partitions.size() != optimizers_[0].partitions.size()) {
      fail(errc::corrupt_file, "it has {}, but rank 0 has {}", counted(state.partitions.size(), "partition"),
           optimizers_[0].partitions.size());
    }
    checkpoint part;
    if (reads_all_) {
      part = torch::read(file.saved, file.path(), ".");
      append_tensors(whole_, std::move(part.tensors), formatted("optimizer.rank_{}.", rank));
    } else {
      torch::note_foreign_globals(file.saved.objects, file.path(), part);
      part.unread.push_back({"optimizer", false});
    }
    return part;
  }

  /// Empty if the optimizer keeps its FP32 weights in another way.
  std::vector<tensor> join_masters() {
    std::vector<tensor> masters;
    if (optimizers_.empty() || optimizers_[0].partitions.size() != model_.groups.size()) return masters;
    std::vector<shape> const& paddings = optimizers_[0].paddings;
    for (std::size_t group = 0; group < model_.groups.size(); ++group) {
      std::vector<zero_parameter>& parameters = model_.groups[group];
      for (std::size_t i = 0; group < paddings.size() && i < std::min(parameters.size(), paddings[group].size()); ++i)
        parameters[i].padding = paddings[group][i];
      std::vector<flat_part> by_rank =
          vector_from(optimizers_, [&](zero_optimizer const& state) { return state.partitions[group]; });
      std::ranges::move(cut_from_joined(parameters, by_rank), std::back_inserter(masters));
    }
    return masters;
  }

  std::vector<tensor> join_stage_3() {
    std::vector<zero_parameter> trained;
    for (std::vector<zero_parameter> const& group : model_.groups) append(trained, group);
    if (trained.empty() || optimizers_[0].partitions.empty())
      fail(errc::unsupported, "{}: its files lack the FP32 partitions or their shapes, which is unsupported", folder_);
    std::vector<std::vector<flat_part>> by_rank =
        vector_from(optimizers_, [&](zero_optimizer& state) { return std::move(state.partitions); });
    std::vector<tensor> joined = gather_shares(trained, by_rank);
    for (std::size_t i = 0; i < model_.frozen.size(); ++i) {
      for (std::size_t rank = 0; rank < by_rank.size(); ++rank) by_rank[rank] = {frozen_shares_[rank][i]};
      joined.push_back(gather_shares({&model_.frozen[i], 1}, by_rank)[0]);
    }
    return joined;
  }

  /// Puts parameters in the place of the module's own. Its buffers stay.
  void use_joined(std::vector<tensor> joined) {
    std::map<std::string, tensor> by_name;
    for (tensor& entry : joined) by_name[entry.name] = std::move(entry);
    for (auto const& [alias, source] : model_.aliases) {
      auto const found = by_name.find(source);
      if (found != by_name.end()) by_name.try_emplace(alias, found->second).first->second.name = alias;
    }
    std::vector<unread_part> unsaved;
    for (tensor& entry : std::exchange(module_, {})) {
      if (by_name.contains(entry.name)) continue;
      if (step_.is_stage_3 && entry.dims == shape{0} && !model_.buffers.contains(entry.name) &&
          !entry.name.ends_with("_extra_state")) {
        unsaved.push_back({entry.name, true});
      }
      module_.push_back(std::move(entry));
    }
    for (auto& [name, entry] : by_name) module_.push_back(std::move(entry));
    report_unread(whole_, folder_, unsaved, "DeepSpeed saved only an empty placeholder");
  }

  std::string const& folder_;
  open_options const& options_;
  step_files step_;
  /// The root is neither of the model's, so it is looked for among everything.
  bool reads_all_;
  checkpoint whole_;
  std::vector<tensor> module_;
  zero_model model_;
  std::vector<std::vector<flat_part>> frozen_shares_;  ///< by rank
  std::vector<zero_optimizer> optimizers_;             ///< by rank
};

}  // namespace

bool is_deepspeed_file(std::string const& name) {
  return any_glob_matches(
      {"*mp_rank_[0-9]*_model_states.pt", "*mp_rank_[0-9]*_optim_states.pt", "layer_*-model_states.pt"}, name);
}

checkpoint read_deepspeed(std::string const& folder, open_options const& options) {
  // Before stage 3, the model states that were copied into a universal save hold the whole model.
  if (step_files const step = list_step(*options.files, folder);
      step.is_stage_3 && step.optimizers.empty() && is_universal(*options.files, folder))
    return read_universal(folder, options);
  return step_reader{folder, options}.read();
}

}  // namespace gpudiff::ranks
