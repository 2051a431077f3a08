#include "audit/audit_input.hpp"

#include <algorithm>

#include "audit/file_state.hpp"
#include "audit/runs/series_name.hpp"
#include "core/ranges.hpp"
#include "core/text.hpp"
#include "formats/checkpoint_files.hpp"
#include "formats/delta_keys.hpp"
#include "formats/folders/folder.hpp"
#include "formats/folders/settings.hpp"
#include "formats/training_state.hpp"
#include "io/paths.hpp"
#include "models/promises.hpp"

namespace gpudiff::audit {
namespace {

/// What a model's code spells out, such as a mask's minus infinity or an LSTM's first state. PyTorch's exporter names
/// it after its `Constant` or `ConstantOfShape` node.
bool is_literal_of_graph(tensor const& entry) {
  return entry.count() <= 1 || any_glob_matches({"*/Constant*_output_0"}, entry.name);
}

/// A file of a checkpoint, or a sub-folder that is read as a whole.
struct piece {
  std::string path;
  /// Its name within the checkpoint, the same at every step.
  std::string label;

  [[nodiscard]] bool is_optimizer() const { return std::ranges::any_of(split(label, '/'), is_optimizer_file); }
  [[nodiscard]] bool is_state() const {
    return is_optimizer() || is_training_state_file(file_name_of(label)) || label.starts_with("custom_checkpoint");
  }
};

/// `part` may follow a rank's prefix.
bool lies_in(std::string const& name, std::string const& part) {
  std::string_view const rest = name.starts_with("rank_") ? std::string_view{name}.substr(name.find('.') + 1) : name;
  return std::ranges::any_of(std::array{std::string_view{name}, rest}, [&](std::string_view text) {
    return text.starts_with(part) && (text.size() == part.size() || text[part.size()] == '.');
  });
}

class contents_reader {
 public:
  contents_reader(audit_job const& context, save const& source, audit_input& subject)
      : context_{context},
        files_{*context.files},
        root_{context.root},
        path_{context.resolve(source.path)},
        step_{step_in_name(file_name_of(path_))},
        subject_{subject} {
    if (files_.is_folder(path_)) list_pieces(path_, "", 3);
    for (std::string const& companion : source.companions) {
      std::string const name = file_name_of(companion);
      std::size_t const rank = name.rfind("rank");
      piece found{context.resolve(companion), pattern_of(name)};
      if (!found.is_state() && rank != std::string::npos) found.label = without_own_step(name.substr(rank));
      pieces_.push_back(std::move(found));
    }
  }

  void read() {
    require_no_mark_of_unfinished();
    std::string const model_path = path_of_model();
    checkpoint const& main = open(model_path, root_, "");
    note_numbers(main, "");
    subject_.format = main.format;
    for (tensor const* entry : context_.select(main)) {
      if (main.format == file_format::onnx && is_literal_of_graph(*entry)) continue;
      if (tensor_role const role = role_of(*entry); role != tensor_role::bookkeeping)
        (role == tensor_role::optimizer_state ? subject_.optimizer : subject_.weights).push_back(entry);
    }
    add_other_parts(model_path, main);
    for (piece const& one : exports_) {
      if (!is_read(one.path)) subject_.holds.unread.push_back(one.label);
    }
    for (piece const& one : pieces_) {
      if (one.is_state()) subject_.holds.parts.insert(replace_numbers(one.label, "#"));
      if (one.path != model_path && !is_read(one.path)) add_piece(one);
    }
  }

 private:
  /// Trainer keeps a file in the save while it writes, and NeMo one beside it.
  void require_no_mark_of_unfinished() const {
    std::vector<std::string> marks = files_.is_folder(path_) ? files_.list(path_) : std::vector<std::string>{};
    std::erase_if(marks, [](std::string const& name) {
      return !any_glob_matches({"*is-incomplete*", "*unfinished*", ".incomplete"}, name);
    });
    if (auto const beside = mark_beside(files_, path_)) marks.push_back(file_name_of(*beside));
    if (!marks.empty())
      fail(errc::corrupt_file, "{}: its trainer did not finish it: {} is still there", path_, marks[0]);
  }

  void note_numbers(checkpoint const& index, std::string const& prefix) {
    for (auto const& [name, number] : index.trainer_numbers) subject_.numbers.emplace_back(prefix + name, number);
  }

  void note_promises(model const& opened, std::string const& prefix) {
    promise_check const checked = check_promises(opened);
    expectations& expected = subject_.expected;
    for (broken_promise const& one : checked.broken)
      expected.broken.push_back({rule::inconsistent, prefix + one.tensor, one.message});
    for (auto const& [first, second] : checked.ties)
      expected.ties.emplace_back(prefix + first->name, prefix + second->name);
    append(expected.vocabulary_sizes, checked.vocabulary_sizes);
    expected.is_known = expected.is_known || checked.is_known;
  }

  [[nodiscard]] std::string without_own_step(std::string const& name) const {
    bool const counts_models = glob_matches("*model_[1-9].*", name);
    bool const has_step = name.starts_with("global_step") || (step_ && step_in_name(name) == step_ && !counts_models);
    return has_step ? without_step(name) : name;
  }

  void list_pieces(std::string const& folder, std::string const& prefix, int depth) {
    std::vector<std::string> names = files_.list(folder);
    if (!prefix.empty() && (has_conventional_weights(names) || is_save_of_ranks(names)))
      pieces_.push_back({folder, prefix});
    // An index goes first, since it stands for its shards.
    std::stable_partition(names.begin(), names.end(), is_index_name);
    for (std::string const& name : names) {
      piece found{join_path(folder, name), join_path(prefix, without_own_step(name))};
      if (name.starts_with('.') || name == "training_args.bin" || name.ends_with(".distcp")) continue;
      if (name == "trainer_state.json" || name == "config.json") subject_.holds.parts.insert(found.label);
      if (files_.is_folder(found.path)) {
        if (depth > 0) {
          list_pieces(found.path, found.label, depth - 1);
        } else {
          subject_.holds.unread.push_back(found.label);
        }
        continue;
      }
      file_content const content = content_of(files_, found.path);
      if (content == file_content::foreign) exports_.push_back(found);
      if (content == file_content::tensors) pieces_.push_back(std::move(found));
    }
  }

  /// The checkpoint itself, unless it has several models or keeps them in sub-folders. Then the likeliest of those.
  [[nodiscard]] std::string path_of_model() const {
    try {
      plan_checkpoint(files_, path_, part_choice::stored);
      return path_;
    } catch (error const& cause) {
      bool const has_damaged_layout =
          cause.code() != errc::usage && std::ranges::any_of(files_.list(path_), [](auto& name) {
            return any_glob_matches({"*model_index.json", "latest*", "*.distcp", "*-of-[0-9]*", "pytorch_model_fsdp_0"},
                                    name);
          });
      auto const rank = [](piece const& one) {
        return std::tuple{one.is_state(), contains(one.label, "ema"),
                          !any_glob_matches({"model*", "unet*", "transformer*", "actor*", "G[._]*"}, one.label)};
      };
      auto const best = std::ranges::min_element(pieces_, {}, rank);
      if (has_damaged_layout || best == pieces_.end() || best->is_state()) throw;
      return best->path;
    }
  }

  /// `prefix` goes before the names of its tensors. Without one, it was opened before.
  checkpoint const& open(std::string const& path, std::string const& root, std::optional<std::string> const& prefix) {
    // Each sub-folder is audited, whether or not a loader would take it.
    model opened = open_model(path, {context_.files, root, true, part_choice::stored});
    std::vector<notice> const notices = opened.show(view::decoded);
    checkpoint const& index = *subject_.indexes.emplace_back(opened.index);
    if (delta_keys::is_exact_delta(index)) fail(errc::refused, "{}", delta_keys::exact_delta_message(path));
    for (auto const& file : index.files) context_.refuse_as_output(*file);
    for (notice const& found : notices) {
      if (found.kind == notice_kind::inconsistency) fail(errc::corrupt_file, "{}", found.message());
      // The audit goes on to read these parts itself.
      bool const is_read_later = found.kind == notice_kind::outside_root || found.kind == notice_kind::other_weights;
      if (subject_.indexes.size() == 1 && !is_read_later) subject_.notices.push_back(found);
    }
    require_readable_settings(index);
    if (prefix) note_promises(opened, *prefix);
    for (auto const& file : index.files)
      read_.insert({file->path(), parent_of(file->path()), parent_of(parent_of(file->path()))});
    return index;
  }

  [[nodiscard]] bool is_read(std::string const& path) const { return read_.contains(path); }

  /// `ema` and the optimizer beside `model`. With --root, the other weights were left out on purpose.
  void add_other_parts(std::string const& model_path, checkpoint const& main) {
    std::set<std::string> found;
    if (main.has_other_parts) {
      checkpoint const& whole = open(model_path, ".", std::nullopt);
      note_numbers(whole, "");
      std::set<tensor const*> const selected = selection_of(whole);
      for (tensor const& entry : whole.tensors) {
        auto const part =
            std::ranges::find_if(main.unread, [&](auto const& one) { return lies_in(entry.name, one.name); });
        if (part == main.unread.end()) continue;
        if (role_of(entry) == tensor_role::optimizer_state) {
          subject_.optimizer.push_back(&entry);
        } else if (part->may_be_weights && !is_training_state(entry.name)) {
          if (selected.contains(&entry)) add_beside(entry);
          subject_.holds.parts.insert(part->name);
        } else if (!root_.empty() && !is_training_state(entry.name)) {
          continue;
        }
        found.insert(part->name);
      }
    }
    for (unread_part const& part : main.unread) {
      bool const is_file = files_.status(join_path(model_path, part.name)).has_value();
      bool const matters = part.may_be_weights || (!root_.empty() && !is_file && !is_training_state(part.name + "."));
      if (matters && !found.contains(part.name)) subject_.holds.unread.push_back(part.name);
    }
  }

  void add_piece(piece const& one) {
    checkpoint const* index = nullptr;
    bool const is_the_optimizer = contains(std::array{"optimizer.pt", "optimizer.bin", "optimizer_0"}, one.label);
    std::string const prefix = is_the_optimizer ? "" : one.label + "/";
    try {
      index = &open(one.path, ".", one.is_state() ? std::nullopt : std::optional{prefix});
    } catch (error const& cause) {
      if (cause.code() != errc::unsupported && cause.code() != errc::usage) throw;
      return subject_.holds.unread.push_back(one.label);
    }
    note_numbers(*index, prefix);
    bool const is_optimizer = one.is_optimizer();
    if (one.is_state() && !is_optimizer) return;  // It has no tensors to judge.
    if (!is_optimizer) subject_.holds.parts.insert(one.label);
    checkpoint named;
    append_tensors(named, index->tensors, prefix);
    std::set<tensor const*> const selected = selection_of(named);
    for (std::size_t i = 0; i < named.tensors.size(); ++i) {
      if (is_optimizer || role_of(index->tensors[i]) == tensor_role::optimizer_state) {
        subject_.optimizer.push_back(&subject_.renamed->emplace_back(named.tensors[i]));
      } else if (!is_training_state(index->tensors[i].name) && selected.contains(&named.tensors[i])) {
        add_beside(subject_.renamed->emplace_back(named.tensors[i]));
      }
    }
    for (unread_part const& part : index->unread) {
      if (part.may_be_weights) subject_.holds.unread.push_back(one.label + "/" + part.name);
    }
  }

  std::set<tensor const*> selection_of(checkpoint const& index) {
    std::vector<tensor const*> const selected = context_.select(index);
    return {selected.begin(), selected.end()};
  }

  void add_beside(tensor const& entry) {
    if (entry.count() == 0) return;
    if (subject_.indexes[0]->find(entry.name) != nullptr || !subject_.holds.beside.insert(entry.name).second)
      return subject_.holds.unread.push_back(entry.name);
    subject_.weights.push_back(&entry);
  }

  audit_job const& context_;
  store const& files_;
  std::string root_, path_;
  std::optional<double> step_;
  audit_input& subject_;
  std::vector<piece> pieces_, exports_;
  /// The files that are open, and the folders that they stand for.
  std::set<std::string> read_;
};

}  // namespace

void open_contents(audit_job const& context, save const& source, audit_input& subject) {
  contents_reader{context, source, subject}.read();
}

}  // namespace gpudiff::audit
