#pragma once

#include <map>

#include "formats/checkpoint.hpp"
#include "models/loaders/config.hpp"

namespace gpudiff {

enum class part_kind { row, token, head, expert };

constexpr std::array<std::string_view, 4> names_of_enum(part_kind /*tag*/) {
  return {"row", "token", "head", "expert"};
}

/// What a tensor is made of. Runs of `run_length` values go to the parts in turn.
struct tensor_parts {
  part_kind kind;
  std::uint64_t count;
  std::uint64_t run_length;
};

/// Whether it is named like one expert of a mixture, or a stack of them.
bool is_of_experts(std::string const& name);

/// As far as its name and shape tell, without a config: `token`, `expert` or `row`.
tensor_parts parts_by_name(tensor_header const& entry);

/// Also finds attention heads, from a checkpoint's configs or GGUF metadata. The checkpoint must outlive it.
class part_finder {
 public:
  explicit part_finder(checkpoint const& index) : index_{index} {}

  tensor_parts parts_of(tensor_header const& entry);

 private:
  struct attention {
    std::uint64_t heads = 0, shared_heads = 0;
  };
  attention attention_of(std::string const& name);

  checkpoint const& index_;
  /// By the start of a name that decides which config holds.
  std::map<std::string, attention> known_;
};

/// The first of a list of `parts` in components/names.json that a config gives as a count, else 0.
std::uint64_t count_in(typed_config const& config, std::string_view list);

}  // namespace gpudiff
