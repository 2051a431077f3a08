#include <vector>

#include "formats/open.hpp"
#include "tests/fuzz/fuzzer.hpp"
#include "tests/support/memory_store.hpp"

namespace gpudiff::fuzz {
namespace {

/// The input stands in for one file of each of these saves, whose other files are sound.
void parse_ranks(std::string const& bytes) {
  using folder = std::map<std::string, std::string>;
  static std::vector<std::pair<folder, char const*>> const saves{
      {fixture_folder("zero/stage2/global_step1"), "m/mp_rank_00_model_states.pt"},
      {fixture_folder("zero/stage2/global_step1"), "m/bf16_zero_pp_rank_0_mp_rank_00_optim_states.pt"},
      {fixture_folder("zero/stage3/global_step1"), "m/zero_pp_rank_0_mp_rank_00_model_states.pt"},
      {fixture_folder("zero/stage3/global_step1"), "m/bf16_zero_pp_rank_0_mp_rank_00_optim_states.pt"},
      {fixture_folder("ranks/fsdp_and_tensor_parallel"), "m/rank0.pt"},
      {fixture_folder("ranks/sharded_tensor"), "m/model-rank-0.pt"},
      {fixture_folder("ranks/dcp_hugging_face"), "m/shard-00001-model-00001-of-00001.safetensors"},
      {fixture_folder("ranks/dcp_safetensors"), "m/__0_0.distcp"},
      {{}, "m/mp_rank_00/model_optim_rng.pt"},
  };
  for (auto const& [sound, replaced] : saves) {
    folder files = sound;
    files[replaced] = bytes;
    try {
      read_ends(open_checkpoint(
          "m", {.files = std::make_shared<memory_store>(std::move(files)), .root = bytes.size() % 2 == 0 ? "" : "."}));
    } catch (error const&) {
      continue;
    }
  }
}

}  // namespace

target ranks_target() {
  return {parse_ranks, fixtures({"zero/stage2/*/mp_rank_00*", "zero/stage3/*/*pp_rank_0_*", "zero/stage2_short*",
                                 "ranks/fsdp_and_tensor_parallel/rank0.pt", "ranks/*/model-rank-0.pt",
                                 "ranks/*/shard-00001*", "ranks/*/__0_0.distcp", "ranks/megatron/*/mp_rank_00/*"})};
}

}  // namespace gpudiff::fuzz
