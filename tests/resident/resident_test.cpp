#include <cuda_runtime.h>

#include "core/json.hpp"
#include "jobs/live_session.hpp"
#include "tests/support/workspace.hpp"

// Tensors that a caller has on a GPU. On the emulation the host cannot read them, and a kernel that leaves one, or
// reads it before its writer has run, ends the process.
namespace gpudiff {
namespace {

/// A view of some stored bytes, and the values that it should give.
struct strided_case {
  dtype type;
  shape dims;
  /// In elements.
  std::vector<std::int64_t> strides;
  std::uint64_t first = 0;

  [[nodiscard]] std::vector<std::uint64_t> places() const {
    std::vector<std::uint64_t> found{first};
    for (std::size_t axis = 0; axis < dims.size(); ++axis) {
      std::vector<std::uint64_t> longer;
      for (std::uint64_t const place : found) {
        for (std::uint64_t i = 0; i < dims[axis]; ++i)
          longer.push_back(place + i * static_cast<std::uint64_t>(strides[axis]));
      }
      found = std::move(longer);
    }
    return found;
  }
};

class resident_tensors : public workspace, public testing::WithParamInterface<std::string> {
 public:
  resident_tensors()
      : stream_{reinterpret_cast<cudaStream_t>(session_.stream_of(0))} {}  // NOLINT(performance-no-int-to-ptr)
  ~resident_tensors() override {
    for (void* const address : on_card_) cudaFreeAsync(address, stream_);
    cudaStreamSynchronize(stream_);
    for (void* const address : pinned_) cudaFreeHost(address);
  }

 protected:
  /// Its storage ends with the view's last element, and is written by work that the session's stream has yet to run.
  object lend(std::string const& name, strided_case const& view, unsigned seed, std::vector<test_tensor>& saved) {
    std::size_t const width = traits_of(view.type).block_bytes;
    std::vector<std::uint64_t> const places = view.places();
    std::string const storage = reference::sample(view.type, std::ranges::max(places) + 1, seed);
    test_tensor& copy = saved.emplace_back(test_tensor{name, view.type, view.dims, {}});
    for (std::uint64_t const place : places) copy.bytes += storage.substr(place * width, width);

    EXPECT_EQ(cudaHostAlloc(&pinned_.emplace_back(), storage.size(), cudaHostAllocDefault), cudaSuccess);
    EXPECT_EQ(cudaMallocAsync(&on_card_.emplace_back(), storage.size(), stream_), cudaSuccess);
    storage.copy(static_cast<char*>(pinned_.back()), storage.size());
    EXPECT_EQ(cudaMemcpyAsync(on_card_.back(), pinned_.back(), storage.size(), cudaMemcpyHostToDevice, stream_),
              cudaSuccess);
    auto const step_of = [&](std::int64_t stride) { return stride * static_cast<std::int64_t>(width); };
    return {{"name", name},
            {"dtype", name_of(view.type)},
            {"shape", view.dims},
            {"steps", vector_from<value>(view.strides, step_of)},
            {"address", reinterpret_cast<std::uint64_t>(on_card_.back()) + view.first * width},
            {"card", 0}};
  }

  /// Makes the live model `name`, and its saved copy NAME.safetensors.
  void add_model(std::string const& name, unsigned seed) {
    using enum dtype;
    std::vector<strided_case> const views{
        {bf16, {70001}, {1}},        {bf16, {4099}, {1}, 1},         {f32, {3}, {1}, 3},
        {f32, {5003}, {1}},          {f8_e4m3, {4101}, {1}, 5},      {f16, {67, 65}, {1, 67}},
        {f64, {5, 7}, {-14, 2}, 56}, {i64, {3, 2, 5}, {0, 9, 1}, 1}, {f32, {}, {}}};
    std::vector<test_tensor> saved;
    array tensors;
    for (strided_case const& view : views)
      tensors.emplace_back(lend(formatted("t{}", tensors.size()), view, seed, saved));
    save(name + ".safetensors", saved);
    models_.add(name, object{{"tensors", tensors}});
  }

  value report_of(std::string const& op, std::vector<std::string> inputs, object job = {}) {
    for (std::string& input : inputs) input = models_.find(input) != nullptr ? input : path(input);
    job.add("op", op);
    job.add("inputs", inputs);
    return parse_json(to_json(session_.run(object{{"job", job}, {"models", models_}}, watcher_).data));
  }

 private:
  live_session session_;
  activity watcher_;
  cudaStream_t stream_;
  object models_;
  std::vector<void*> pinned_, on_card_;
};

GTEST_ALLOW_UNINSTANTIATED_PARAMETERIZED_TEST(resident_tensors);
INSTANTIATE_TEST_SUITE_P(live, resident_tensors,
                         testing::ValuesIn(std::vector<std::string>(kernels::find_cuda_devices().devices > 0 ? 1 : 0,
                                                                    "cuda")),
                         [](auto const& device) { return device.param; });

TEST_P(resident_tensors, give_the_figures_of_their_saved_copies) {
  add_model("a", 1);
  add_model("b", 2);
  object const on_gpu{{"device", "cuda:0"}};
  std::string const expected = to_json(report_of("diff", {"a.safetensors", "b.safetensors"}, on_gpu)["tensors"]);
  EXPECT_EQ(to_json(report_of("diff", {"a", "b"})["tensors"]), expected);
  EXPECT_EQ(to_json(report_of("diff", {"a.safetensors", "b"})["tensors"]), expected);
  EXPECT_EQ(to_json(report_of("stats", {"a"})["models"].items()[0]["tensors"]),
            to_json(report_of("stats", {"a.safetensors"}, on_gpu)["models"].items()[0]["tensors"]));
}

TEST_P(resident_tensors, reach_the_host_for_digests_and_for_the_cpu) {
  add_model("a", 1);
  value const prints = report_of("fingerprint", {"a", "a.safetensors"})["models"];
  EXPECT_EQ(prints.items()[0]["digest"].text(), prints.items()[1]["digest"].text());
  EXPECT_TRUE(report_of("diff", {"a", "a.safetensors"}, {{"device", "cpu"}})["identical"].is_true());
}

TEST_P(resident_tensors, give_a_delta_that_applies_to_the_saved_base) {
  add_model("a", 1);
  add_model("b", 2);
  report_of("delta", {"a", "b"}, {{"exact", true}, {"output", path("delta.safetensors")}});
  run(R"({"op": "apply", "inputs": ["a.safetensors", "delta.safetensors"], "output": "c.safetensors"})");
  EXPECT_THAT(load("c.safetensors"), testing::UnorderedElementsAreArray(load("b.safetensors")));
}

}  // namespace
}  // namespace gpudiff
