#include "jobs/doctor.hpp"

#include "core/version.hpp"
#include "io/cpu_count.hpp"
#include "kernels/cpu/cpu_backend.hpp"
#include "kernels/rates.hpp"
#include "kernels/self_test.hpp"

namespace gpudiff {
namespace {

class examination {
 public:
  explicit examination(bool with_rates) : with_rates_{with_rates} {}

  template <typename Open>
  void examine(std::string const& name, Open open) {
    object described{{"device", name}};
    array row{name, {}};
    try {
      std::unique_ptr<kernels::backend> const backend = open();
      described.add("description", row[1] = backend->description());
      array tests;
      std::vector<kernels::self_test_result> results = kernels::self_test(*backend);
      results.push_back(kernels::self_test_of_product(*backend));
      for (kernels::self_test_result const& test : results) {
        bool const is_product = test.kernel == kernels::product_name;
        value rate;
        if (with_rates_ && test.passed) {
          rate = 1e-9 * (is_product ? kernels::measure_product_rate(*backend)
                                    : kernels::measure_rate(*backend, static_cast<kernels::kernel>(tests.size())));
        }
        tests.emplace_back(object{{"kernel", test.kernel},
                                  {"passed", test.passed},
                                  {"gb_per_s", is_product ? value{} : rate},
                                  {"gflop_per_s", is_product ? rate : value{}}});
        row.emplace_back(!test.passed ? "FAILED"
                         : with_rates_
                             ? formatted("{:.3g} {}/s", rate.if_number().value_or(0), is_product ? "GFLOP" : "GB")
                             : "ok");
        failed_ = failed_ || !test.passed;
      }
      described.add("kernels", std::move(tests));
    } catch (error const& cause) {
      described.add("error", row[1] = cause.what());
      failed_ = true;
    }
    row.resize(3 + kernels::kernel_count);
    rows_.push_back(std::move(row));
    backends_.emplace_back(std::move(described));
  }

  report finish(device_set& devices) {
    kernels::cuda_availability const& cuda = devices.cuda();
    std::string const target = devices.cpu().backend().description();
    report result;
    result.check_failed = failed_;
    result.mood = failed_ ? tone::bad : tone::good;
    result.verdict = failed_ ? "A self-test failed: do not trust that device" : "Every kernel passes its self-test";
    result.notes = {formatted("gpudiff {}, {}, CPU target {}", version(), counted(usable_cpus(), "thread"), target),
                    cuda.devices == 0 ? "No GPU: " + cuda.reason : counted(static_cast<unsigned>(cuda.devices), "GPU")};
    result.data = {{"schema", 1},
                   {"op", "doctor"},
                   {"warnings", array{}},
                   {"models", array{}},
                   {"version", version()},
                   {"threads", usable_cpus()},
                   {"cpu_target", target},
                   {"gpus", cuda.devices},
                   {"no_gpu_reason", cuda.devices == 0 ? value{cuda.reason} : value{}},
                   {"backends", backends_}};
    std::vector<column> columns{{"device"}, {"what"}};
    for (char const* name : kernels::kernel_names) columns.push_back({name});
    columns.push_back({kernels::product_name});
    result.tables = {table_of_rows(with_rates_ ? "Kernels, from one thread's buffers" : "Kernels", columns, rows_)};
    return result;
  }

 private:
  bool with_rates_;
  bool failed_ = false;
  array backends_;
  std::vector<array> rows_;
};

}  // namespace

report diagnose(device_set& devices, bool with_rates) {
  examination all{with_rates};
  for (std::string const& target : kernels::cpu_targets())
    all.examine("cpu", [&] { return kernels::open_cpu_backend(target); });
  for (int ordinal = 0; ordinal < devices.cuda().devices; ++ordinal) {
    all.examine(formatted("cuda:{}", ordinal), [&] { return kernels::open_cuda_backend(ordinal); });
  }
  return all.finish(devices);
}

}  // namespace gpudiff
