#include "core/text.hpp"
#include "engine/digest.hpp"
#include "engine/statistics.hpp"
#include "kernels/common/sigmoid_sum.hpp"
#include "ops/context.hpp"
#include "ops/declarations.hpp"

namespace gpudiff {
namespace {

struct tensor_print {
  kernels::sigmoid_partial sigmoid{};
  kernels::hash128 digest{};
};

struct model_print {
  model input;
  std::vector<tensor_print> tensors;
  kernels::hash128 digest{};
  double sigmoid_sum = 0;
};
using shared_print = std::shared_ptr<model_print>;

double sigmoid_sum_of(tensor const& entry, tensor_print const& print) {
  if (!is_real(entry.type) || print.sigmoid.nan != 0) return undefined;
  return static_cast<double>(print.sigmoid.sum) * kernels::sigmoid_unit;
}

std::vector<shared_print> measure(op_context& context) {
  std::vector<shared_print> prints;
  std::vector<tensor_print*> print_of_item;
  scan_plan plan;
  for (model& input : context.open_inputs()) {
    std::size_t const count = input.tensors.size();
    prints.push_back(std::make_shared<model_print>(model_print{std::move(input), std::vector<tensor_print>(count)}));
    for (std::size_t i = 0; i < count; ++i) {
      tensor const* const entry = prints.back()->input.tensors[i];
      plan.items.push_back({.inputs = {entry}, .wanted = {.sigmoid_sum = is_real(entry->type), .digest = true}});
      print_of_item.push_back(&prints.back()->tensors[i]);
    }
  }
  plan.deliver = [&](std::size_t i, scan_result const& found) {
    *print_of_item[i] = {found.inputs[0].sigmoid, found.inputs[0].digest};
  };
  context.runner().scan(plan);
  return prints;
}

void total_up(op_context& context, model_print& print) {
  std::vector<named_digest> digests;
  std::vector<std::string> with_nan;
  long double units = 0;  // Holds any 64-bit integer exactly, and does not wrap beyond.
  for (std::size_t i = 0; i < print.tensors.size(); ++i) {
    std::string const& name = print.input.tensors[i]->name;
    digests.push_back({name, print.tensors[i].digest});
    units += static_cast<long double>(print.tensors[i].sigmoid.sum);
    if (print.tensors[i].sigmoid.nan != 0) with_nan.push_back("'" + name + "'");
  }
  print.digest = model_digest(std::move(digests));
  print.sigmoid_sum = with_nan.empty() ? static_cast<double>(units) * kernels::sigmoid_unit : undefined;
  if (!with_nan.empty())
    context.warn(formatted("{}: NaN in {}, so there is no sigmoid sum", print.input.path, join_some(with_nan)));
}

array tensor_row(model_print const& print, std::size_t i) {
  tensor const& entry = *print.input.tensors[i];
  return {entry.name, sigmoid_sum_of(entry, print.tensors[i]), digest_text(print.tensors[i].digest)};
}

object describe(shared_print const& print) {
  object described = describe_model(print->input);
  described.add("sigmoid_sum", print->sigmoid_sum);
  described.add("digest", digest_text(print->digest));
  described.add("tensors", lazy_array{print->tensors.size(), [print](std::size_t i) {
                                        array const row = tensor_row(*print, i);
                                        return object{{"name", row[0]}, {"sigmoid_sum", row[1]}, {"digest", row[2]}};
                                      }});
  return described;
}

report run(op_context& context) {
  std::vector<shared_print> const prints = measure(context);
  report result;
  array models;
  std::vector<array> rows;
  for (shared_print const& print : prints) {
    total_up(context, *print);
    models.emplace_back(describe(print));
    rows.push_back({print->input.path, digest_text(print->digest), print->sigmoid_sum});
  }
  result.data.add("models", std::move(models));
  if (prints.size() == 1) {
    shared_print const& print = prints[0];
    result.verdict = formatted("{}  {}", digest_text(print->digest), print->input.path);
    result.notes.push_back("Sigmoid sum: " + cell_text(print->sigmoid_sum, cell_style::text));
    result.tables.push_back({"Tensors",
                             {{"tensor"}, {"sigmoid_sum", cell_style::real}, {"digest"}},
                             print->tensors.size(),
                             [print](std::size_t i) { return tensor_row(*print, i); },
                             5});
  } else {
    result.verdict = counted(prints.size(), "checkpoint");
    result.tables.push_back(
        table_of_rows("Fingerprints", {{"path"}, {"digest"}, {"sigmoid_sum", cell_style::real}}, std::move(rows)));
    result.tables.back().brief_rows = prints.size();
  }
  return result;
}

}  // namespace

op_spec fingerprint_op() {
  return {.name = "fingerprint",
          .summary = "digests that do not depend on the container, and sigmoid sums",
          .inputs = {"FILE"},
          .takes_many = true,
          .run = run};
}

}  // namespace gpudiff
