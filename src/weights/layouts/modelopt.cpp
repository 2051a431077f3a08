// NVIDIA ModelOpt's NVFP4: 4-bit floats, an FP8 scale for each 16, and a second scale for each matrix.
#include "weights/layouts/fp4.hpp"
#include "weights/layouts/layouts.hpp"

namespace gpudiff::weights {

recognition_result as_modelopt(candidate& found) {
  std::string const& name = found.seen.name;
  if (found.seen.type != dtype::u8 || !found.has(name + "_scale_2")) return std::nullopt;
  if (found.has(name.substr(0, name.rfind('.') + 1) + "comfy_quant") ||
      !found.index.metadata["_quantization_metadata"].is_null())
    fail(errc::unsupported, "ComfyUI's NVFP4 has ModelOpt's names, but another order");
  tensor const codes = found.take_matrix(name, dtype::u8);
  tensor const scales = found.take_scales(name + "_scale", dtype::f8_e4m3);
  if (scales.type != dtype::f8_e4m3) fail(errc::unsupported, "of ModelOpt's 4-bit forms only NVFP4 can be decoded");
  recognised_weight weight = fp4_weight(name, codes, scales, "modelopt");
  tensor const second = found.take_scales(name + "_scale_2");
  if (second.count() != 1 && (codes.dims.size() != 3 || second.count() != codes.dims[0]))
    fail_misfit(second, "one value for each matrix");
  weight.matrix.scales = times(weight.matrix.scales, numbers_of(second), scales.count() / second.count());
  return weight;
}

}  // namespace gpudiff::weights
