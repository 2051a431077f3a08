#include "formats/archive/read.hpp"

#include <algorithm>
#include <set>

#include "core/ranges.hpp"
#include "core/text.hpp"
#include "formats/checkpoint_files.hpp"
#include "formats/containers.hpp"
#include "formats/folders/folder.hpp"
#include "formats/folders/shard_index.hpp"
#include "formats/limits.hpp"
#include "formats/numpy/read.hpp"
#include "formats/training_state.hpp"
#include "io/paths.hpp"

namespace gpudiff::archive {
namespace {

/// Stable-Baselines3 keeps its trainer's own tensors in pytorch_variables.pth.
bool is_state_member(std::string const& name) {
  return is_training_state_file(name) || is_optimizer_file(name) || name == "pytorch_variables.pth";
}

class model_finder {
 public:
  model_finder(std::vector<member> members, member_reader const& read_member)
      : members_{std::move(members)}, read_member_{read_member} {
    for (member& one : members_) {
      if (one.name.starts_with("./")) one.name.erase(0, 2);
    }
    // macOS adds a file of attributes for each.
    std::erase_if(members_, [](member const& one) { return file_name_of(one.name).starts_with("._"); });
  }

  checkpoint read(std::string_view what) {
    if (std::ranges::any_of(members_, [](member const& one) {
          return one.name.ends_with(".distcp") || file_name_of(one.name) == ".zarray";
        }))
      fail(errc::unsupported, "this {} holds a distributed checkpoint; unpack it first", what);
    std::vector<member const*> models = chosen(could_be_weights);
    if (models.empty()) models = chosen(is_export_name);
    if (models.empty()) read_arrays();
    for (member const* one : models) add_model(*one, models.size() > 1 ? one->name + "/" : "");
    if (whole_.tensors.empty()) {
      std::vector<std::string> const names = vector_from(members_, &member::name);
      fail(errc::corrupt_file, "this {} is not a checkpoint: it has no data.pkl, weight files or arrays{}", what,
           names.empty() ? "" : ", only " + join_some(names));
    }
    std::vector<unread_part> rest;
    for (member const& one : members_) {
      std::string const name = file_name_of(one.name);
      if (!read_.contains(&one) && (container_named(name) != nullptr || name.ends_with("config.json")))
        rest.push_back({one.name, false});
    }
    list_unread(whole_, rest);
    sort_tensors(whole_);
    return std::move(whole_);
  }

 private:
  /// In each folder, the file that a loader prefers, or else all that pass the test.
  template <typename Test>
  [[nodiscard]] std::vector<member const*> chosen(Test const& is_weights) const {
    std::map<std::string, std::vector<member const*>> by_folder;
    for (member const& one : members_) {
      if (std::string const name = file_name_of(one.name); is_weights(name) && !is_state_member(name))
        by_folder[parent_of(one.name)].push_back(&one);
    }
    std::vector<member const*> found;
    for (auto& [folder, own] : by_folder) {
      std::string const preferred =
          conventional_name_among(vector_from(own, [](member const* one) { return file_name_of(one->name); }));
      std::erase_if(own, [&](member const* one) { return !preferred.empty() && file_name_of(one->name) != preferred; });
      append(found, own);
    }
    return found;
  }

  void read_arrays() {
    whole_.format = file_format::numpy;
    for (member const& one : members_) {
      if (!one.name.ends_with(".npy")) continue;
      read_.insert(&one);
      with_context(one.name, [&] {
        numpy::add_array(whole_, one.name.substr(0, one.name.rfind('.')), one.open(), one.size, spill_);
      });
    }
  }

  checkpoint open_member(member const& one) {
    read_.insert(&one);
    return with_context(one.name, [&] {
      location const bytes = one.open();
      return read_member_(bytes.data->pattern() == access::sequential ? spilled(bytes, one.size, spill_) : bytes,
                          one.size);
    });
  }

  checkpoint open_shards(member const& index) {
    read_.insert(&index);
    if (index.size > limits::header_bytes)
      fail(errc::unsupported, "{} is past the limit of {}", index.name, human_bytes(limits::header_bytes));
    auto const open_shard = [&](std::string const& name) {
      auto const shard = std::ranges::find(members_, join_path(parent_of(index.name), name), &member::name);
      if (shard == members_.end()) fail(errc::corrupt_file, "the shard {} is missing from the archive", name);
      return open_member(*shard);
    };
    return read_shard_index(index.open().read(0, index.size), open_shard, 1);
  }

  void add_model(member const& one, std::string const& prefix) {
    checkpoint part = is_index_name(file_name_of(one.name)) ? open_shards(one) : open_member(one);
    if (whole_.tensors.empty()) {
      whole_.format = part.format;
      whole_.metadata = part.metadata;
    }
    whole_.has_other_parts = whole_.has_other_parts || part.has_other_parts;
    absorb_provenance(whole_, part, prefix);
    append_tensors(whole_, std::move(part.tensors), prefix);
  }

  std::vector<member> members_;
  member_reader const& read_member_;
  std::shared_ptr<spill_file> spill_ = std::make_shared<spill_file>();
  std::set<member const*> read_;
  checkpoint whole_;
};

}  // namespace

checkpoint read(std::vector<member> members, std::string_view what, member_reader const& read_member) {
  return model_finder{std::move(members), read_member}.read(what);
}

}  // namespace gpudiff::archive
