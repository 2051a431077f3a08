#include "formats/ranks/readers.hpp"

#include "formats/ranks/rank_file.hpp"
#include "formats/torch/read.hpp"
#include "formats/unread.hpp"
#include "io/paths.hpp"

namespace gpudiff::ranks {
namespace {

/// The file holds a bare tensor, or one under `param` beside how to split it.
void add_universal_tensor(checkpoint& whole, std::string const& path, std::string const& name,
                          open_options const& options) {
  rank_file const file = open_rank_file(*options.files, path);
  checkpoint const part = with_context(path, [&] { return torch::read(file.saved, path, "."); });
  tensor const* const found = part.tensors.size() == 1 ? part.tensors.data() : part.find("param");
  if (found == nullptr) fail(errc::corrupt_file, "{}: it holds no parameter", path);
  absorb_rank(whole, file, part, "", options);
  require_room_for_tensor(whole.tensors.size());
  whole.tensors.emplace_back(*found).name = name;
}

}  // namespace

bool is_universal(store const& files, std::string const& folder) {
  return files.status(join_path(folder, "zero/optimizer_state.pt")).has_value();
}

checkpoint read_universal(std::string const& folder, open_options const& options) {
  bool const reads_all = !options.root.empty() && options.root != "module" && options.root != "fp32";
  checkpoint whole;
  whole.format = file_format::torch;
  std::string const parameters = join_path(folder, "zero");
  for (std::string const& name : options.files->list(parameters)) {
    std::string const own = join_path(parameters, name);
    if (!options.files->is_folder(own)) continue;
    add_universal_tensor(whole, join_path(own, "fp32.pt"), reads_all ? "module." + name : name, options);
    for (char const* moment : {"exp_avg", "exp_avg_sq"}) {
      std::string const path = join_path(own, formatted("{}.pt", moment));
      if (reads_all && options.files->status(path))
        add_universal_tensor(whole, path, formatted("optimizer.{}.{}", name, moment), options);
    }
  }
  whole.has_other_parts = !reads_all;
  if (!reads_all) list_unread(whole, {{"optimizer", false}});
  list_unread(whole, {{"buffers and frozen parameters", false}});
  with_context(folder, [&] {
    sort_tensors(whole);
    if (reads_all) select_root(whole, options.root);
  });
  return whole;
}

}  // namespace gpudiff::ranks
