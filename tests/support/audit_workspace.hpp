#pragma once

#include "core/json.hpp"
#include "core/text.hpp"
#include "tests/support/workspace.hpp"

namespace gpudiff {

/// A workspace that writes runs of four matrices on a random walk, and audits them.
class audit_workspace : public workspace {
 protected:
  using matrices = std::vector<std::vector<double>>;

  static void train(matrices& model, unsigned seed, double rate = 0.001) {
    for (unsigned layer = 0; layer < model.size(); ++layer) {
      std::vector<double> const update = reference::bell(model[layer].size(), 100 * seed + layer, 0, rate);
      for (std::size_t i = 0; i < update.size(); ++i) model[layer][i] += update[i];
    }
  }

  static matrices trained(unsigned steps, unsigned seed = 0) {
    matrices model(4, std::vector<double>(1024));
    for (unsigned step = 0; step <= steps; ++step) train(model, 1000 * seed + step, step == 0 ? 0.02 : 0.001);
    return model;
  }

  static matrices with_nan(matrices model) {
    model[0][5] = reference::nan;
    return model;
  }

  void put(std::string const& name, matrices const& model) const {
    std::vector<test_tensor> tensors;
    for (std::vector<double> const& values : model) {
      tensors.push_back(vector_of(formatted("layers.{}.weight", tensors.size()), dtype::f32, values));
      tensors.back().dims = {values.size() / 32, 32};
    }
    save(name, tensors);
  }

  /// `pattern` has {0} for ten times the step.
  void put_run(std::string const& pattern, unsigned first, unsigned last, unsigned seed = 0) const {
    for (unsigned step = first; step <= last; ++step)
      put(replace_all(pattern, "{0}", std::to_string(10 * step)), trained(step, seed));
  }

  value audited(std::string const& arguments, int exit_status) const {  // NOLINT(modernize-use-nodiscard)
    command_result const done = shell("gpudiff audit --json --settle 0 " + arguments);
    EXPECT_EQ(done.exit_status, exit_status) << arguments << "\n" << done.err << done.out;
    return done.out.empty() ? value{} : parse_json(done.out);
  }

  /// A letter for each model: good, bad, pending, accepted, or descended from a bad one.
  [[nodiscard]] std::string letters(std::string const& arguments, int exit_status) const {
    value const report = audited(arguments, exit_status);
    std::string found;
    for (value const& model : report["models"].items())
      found += model["accepted"].is_true()        ? 'a'
               : model["descends_from"].is_null() ? model["verdict"].text().at(0)
                                                  : 'd';
    return found;
  }

  static std::vector<std::string> each(value const& list, char const* key) {
    std::vector<std::string> found;
    for (value const& entry : list.items()) found.push_back(plain_text(entry[key]));
    return found;
  }
};

}  // namespace gpudiff
