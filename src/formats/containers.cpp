#include "formats/containers.hpp"

#include "formats/limits.hpp"
#include "formats/safetensors/safetensors.hpp"
#include "formats/torch/write.hpp"
#include "io/paths.hpp"

namespace gpudiff {
namespace {

constexpr auto containers = std::to_array<container>({{".safetensors", file_format::safetensors, lay_out_safetensors},
                                                      {".sft", file_format::safetensors, lay_out_safetensors},
                                                      {".st", file_format::safetensors, lay_out_safetensors},
                                                      {".pt", file_format::torch, torch::lay_out_state_dict},
                                                      {".pth", file_format::torch, torch::lay_out_state_dict},
                                                      {".bin", file_format::torch, torch::lay_out_state_dict, true},
                                                      {".ckpt", file_format::torch, torch::lay_out_wrapped},
                                                      {".gguf", file_format::gguf},
                                                      {".h5"},
                                                      {".hdf5"},
                                                      {".keras"},
                                                      {".onnx"},
                                                      {".msgpack"},
                                                      {".npz"},
                                                      {".pkl"},
                                                      {".nemo"},
                                                      {".pdparams"}});

container const& writable_container(std::string const& path) {
  if (container const* const found = container_named(path); found != nullptr && found->lay_out != nullptr)
    return *found;
  fail(errc::usage,
       "{}: cannot tell what to write; end the output's name in .safetensors, .ckpt, .pt, .pth or .bin, or in / for a "
       "folder",
       path);
}

}  // namespace

container const* container_named(std::string_view path) {
  auto const* const found = std::ranges::find(containers, extension_of(path), &container::extension);
  return found != containers.end() ? found : nullptr;
}

std::optional<file_format> format_named(std::string_view path) {
  container const* const found = container_named(path);
  return found != nullptr ? found->format : std::nullopt;
}

bool is_export_name(std::string_view path) {
  container const* const found = container_named(path);
  return found != nullptr && !found->format && found->extension != ".pkl";
}

void require_writable_format(std::string const& path) {
  if (!names_folder(path)) writable_container(path);
}

file_layout lay_out_file(std::string const& path, file_contents const& contents) {
  auto const lay_out = writable_container(path).lay_out;
  return with_context(path, [&] {
    if (contents.tensors.size() > limits::tensors)
      fail(errc::unsupported, "it would have more than the limit of {} tensors", with_commas(limits::tensors));
    file_layout layout = lay_out(contents);
    for (placed_bytes const& part : layout.framing) {
      if (part.bytes.size() > limits::header_bytes) {
        fail(errc::unsupported,
             "its header would be past the limit of {}, and could not be read; split it with --include",
             human_bytes(limits::header_bytes));
      }
    }
    return layout;
  });
}

}  // namespace gpudiff
