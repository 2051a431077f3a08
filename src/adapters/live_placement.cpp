#include "adapters/live_placement.hpp"

#include <algorithm>
#include <cmath>
#include "core/error.hpp"
#include "core/ranges.hpp"
#include "core/text.hpp"
#include "models/names.hpp"
#include "models/views.hpp"

namespace gpudiff::adapters {
namespace {

struct base_matrix {
  /// Its live name, if there is a loader.
  std::string name;
  tensor_header header;
  /// Null if it is converted.
  tensor const* stored;
  /// None where the loaders' table does not say.
  std::optional<layer_kind> kind;
};

class live_placer {
 public:
  live_placer(adapter& updates, checkpoint const& base, live_model const* live)
      : updates_{updates}, settings_{*updates.settings}, base_{base}, live_{live} {}

  live_placement run() {
    if (!is_pipeline(base_) || live_ != nullptr)
      std::erase_if(updates_.modules, [&](module_update const& module) { return place(module); });
    return std::move(placed_);
  }

 private:
  bool place(module_update const& module) {
    if (!module.path.component.empty() || !layout_of(module.path).empty()) return false;
    if (settings_.has_parameters() && place_in_parameter(module)) return true;
    if (std::optional<base_matrix> const stack = module.stack.empty() ? std::nullopt : find(module.stack + ".weight")) {
      add(*stack, module, module.expert * module.rows);
      return true;
    }
    // Without a loader, only PEFT's modules need more than `place_adapter` does.
    if (live_ == nullptr && updates_.dialect != dialect::peft) return false;
    std::optional<base_matrix> const target = find(module.path.name + "." + module.leaf);
    if (!target) return false;
    module_update turned = module;
    if (is_turned_wrongly(module, *target)) turn(turned);
    if (target->header.dims.empty() || target->header.dims[0] != turned.rows ||
        target->header.count() / turned.rows != turned.columns)
      fail_to_fit(turned, *target);
    add(*target, turned, 0);
    return true;
  }

  [[noreturn]] static void fail_to_fit(module_update const& module, base_matrix const& target) {
    fail(errc::refused, "module '{}' is {} by {}, which does not fit '{}', {} {}", module.path.shown(), module.rows,
         module.columns, target.header.name, target.header.type_name(), shape_text(target.header.dims));
  }

  static void turn(module_update& module) {
    module.is_transposed = !module.is_transposed;
    std::swap(module.rows, module.columns);
  }

  /// PEFT decides `fan_in_fan_out` for each layer, and saves only the last one's.
  [[nodiscard]] bool is_turned_wrongly(module_update const& module, base_matrix const& target) const {
    bool const is_undecided = updates_.dialect == dialect::peft && module.kind == update_kind::lora &&
                              !module.is_embedding && target.header.dims.size() == 2;
    if (!is_undecided) return false;
    if (target.kind) return module.is_transposed != (target.kind == layer_kind::transposed);
    if (module.rows != module.columns)
      return target.header.dims == shape{module.columns, module.rows} && (is_like_gpt2_ || module.is_transposed);
    return is_like_gpt2_ && module.is_transposed != is_conv1d(module.path);
  }

  /// The names of a module's parameters that have a LoRA, the outermost wrapper's first.
  [[nodiscard]] std::vector<std::string> parameters_for(module_update const& module) {
    std::string const& path = module.path.name;
    std::vector<std::string> names;
    for (value const& target : settings_.parameter_targets().items()) {
      std::string const leaf = target.text().substr(target.text().rfind('.') + 1);
      std::string const name = formatted("{}.{}", path, leaf);
      if (!contains(names, leaf) && settings_.targets_parameter(name) && find(name)) names.push_back(leaf);
    }
    if (names.size() < 2) return names;
    std::string const first = find(path + "." + names[0]).value().name;
    std::vector<std::string> order =
        live_ != nullptr ? live_->rules().parameters_of(first.substr(0, first.rfind('.'))) : std::vector<std::string>{};
    if (order.empty()) order = {"gate_up_proj", "up_proj", "down_proj"};
    std::erase_if(order, [&](std::string const& name) { return !contains(names, name); });
    if (order.size() != names.size())
      fail(errc::refused, "module '{}' has LoRAs for {}, and the base does not say in which order", path,
           join(names, ", "));
    return {order.rbegin(), order.rend()};
  }

  bool place_in_parameter(module_update module) {
    std::vector<std::string> const names = parameters_for(module);
    if (module.outer_wrappers >= names.size() || module.kind != update_kind::lora) return false;
    module.path.name += "." + names[module.outer_wrappers];
    base_matrix const target = find(module.path.name).value();
    shape const& dims = target.header.dims;
    std::uint64_t const experts = dims.size() == 3 ? dims[0] : 1;
    if (module.is_transposed) turn(module);
    if (dims.size() < 2 || dims.size() > 3 || experts == 0 || module.rank % experts != 0) fail_to_fit(module, target);
    if (dims.size() == 3 && is_stack_transposed(module, target)) turn(module);
    if (module.rows != dims.end()[-2] || module.columns != dims.back()) fail_to_fit(module, target);
    module.rank /= experts;
    auto const rank = static_cast<double>(module.rank);
    module.alpha = settings_.alpha_of(module.path.name).value_or(rank);
    module.scale = module.alpha / (settings_.is_rank_stabilised() ? std::sqrt(rank) : rank);
    // The down factors lie one after the other, and the columns of the up factors alternate.
    tensor ups = *module.first.up;
    tensor const downs = *module.first.down;
    ups.dims = {module.first.rows, module.rank, experts};
    for (std::uint64_t expert = 0; expert < experts; ++expert) {
      module.first.up = &updates_.views->emplace_back(slice_of(ups, 2, expert, 1));
      module.first.down = &updates_.views->emplace_back(slice_of(downs, 0, expert * module.rank, module.rank));
      module.first.rank = module.rank;
      add(target, module, expert * module.rows);
    }
    return true;
  }

  [[nodiscard]] bool is_stack_transposed(module_update const& module, base_matrix const& target) const {
    if (module.rows != module.columns) return module.rows != target.header.dims[1];
    if (!settings_.turns_stacks()) return true;
    if (!target.kind)
      fail(errc::refused, "'{}' is square, and only the base's config.json can say which way round", target.name);
    return target.kind == layer_kind::transposed_parameter;
  }

  void add(base_matrix const& target, module_update const& module, std::uint64_t first_row) {
    tensor_header const& header = target.header;
    bool const is_stack_of_its_shape =
        header.dims.size() != 3 || header.dims[0] == module.rows || header.dims[2] == module.columns;
    if (!is_fractional(header.type) || !is_stack_of_its_shape ||
        (first_row + module.rows) * module.columns > header.count())
      fail_to_fit(module, target);
    placement const place{&placed_.modules.emplace_back(module), 0, first_row, module.rows};
    (target.stored != nullptr ? placed_.in_stored[target.stored] : placed_.in_converted[target.name]).push_back(place);
  }

  /// By its live name, or else by the one name that is the same but for dots and wrappers.
  std::optional<base_matrix> find(std::string const& name) {
    std::optional<std::string> found = live_ != nullptr ? live_->find(name) : std::nullopt;
    if (live_ == nullptr && base_.find(name) != nullptr) found = name;
    if (!found) {
      if (plain_names_.empty()) {
        for (std::string const& own : live_ != nullptr ? live_->names() : vector_from(base_.tensors, &tensor::name))
          plain_names_.emplace(plain_module_name(own), own);
      }
      std::string const plain = plain_module_name(name);
      if (plain_names_.count(plain) != 1) return std::nullopt;
      found = plain_names_.find(plain)->second;
    }
    if (live_ == nullptr) return base_matrix{*found, *base_.find(*found), base_.find(*found), std::nullopt};
    auto const kind = live_->rules().is_live(*found) ? std::optional{live_->rules().kind_of(*found)} : std::nullopt;
    if (tensor const* const stored = live_->stored_as(*found)) return base_matrix{*found, *stored, stored, kind};
    std::optional<tensor> const view = live_->values_of(*found);
    if (!view && !live_->sources_of(*found).empty())
      fail(errc::unsupported, "gpudiff cannot follow how its loader makes '{}' of '{}'", *found,
           live_->sources_of(*found)[0]->name);
    return view ? std::optional{base_matrix{*found, *view, nullptr, kind}} : std::nullopt;
  }

  adapter& updates_;
  peft_settings const& settings_;
  checkpoint const& base_;
  live_model const* live_;
  bool is_like_gpt2_ = has_transposed_layers(base_);
  std::multimap<std::string, std::string> plain_names_;
  live_placement placed_;
};

}  // namespace

live_placement place_by_live_names(adapter& updates, checkpoint const& base, live_model const* live) {
  return live_placer{updates, base, live}.run();
}

}  // namespace gpudiff::adapters
