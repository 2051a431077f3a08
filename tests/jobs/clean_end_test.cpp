#include "formats/containers.hpp"
#include "formats/limits.hpp"
#include "io/atomic_file.hpp"
#include "jobs/run_job.hpp"
#include "tests/support/workspace.hpp"

namespace gpudiff {
namespace {

class clean_ends : public workspace {
 protected:
  clean_ends() { save("a.safetensors", {sample_tensor("w", dtype::f32, {100, 100}, 1)}); }
};

TEST_F(clean_ends, a_closed_pipe_stops_only_the_printing) {
  write("jobs.json", R"([{"op": "cast", "inputs": "a.safetensors", "output": "b.pt"}])");
  // The pipe has lost its reader before gpudiff starts.
  command_result const done =
      shell("mkfifo pipe; exec 3<>pipe 4>pipe 3<&-; rm pipe; gpudiff --manifest jobs.json >&4 2>&4");
  EXPECT_EQ(done.exit_status, 0);
  EXPECT_TRUE(exists("b.pt") && exists("gpudiff-out/summary.json"));
}

TEST_F(clean_ends, a_rerun_clears_a_dead_runs_file_and_not_a_live_ones) {
  std::string const dead = ".b.pt.gpudiff-0123456789abcdef.tmp";
  write(dead, "left by a kill");
  atomic_file live{path("b.pt")};
  live.append("live");
  EXPECT_EQ(shell("gpudiff cast a.safetensors -o b.pt").exit_status, 0);
  EXPECT_FALSE(exists(dead));
  live.commit();
  EXPECT_EQ(read("b.pt"), "live");
}

TEST(own_limits, a_file_that_could_not_be_read_is_not_laid_out) {
  std::vector<tensor_header> const tensors(limits::tensors + 1);
  EXPECT_THAT(error_of([&] { lay_out_file("o.safetensors", {tensors, {}, {}}); }), HasSubstr("limit of 4,000,000"));
}

TEST(failures, every_lack_of_memory_is_called_so) {
  EXPECT_THAT(describe_failure(std::length_error{"vector"}), HasSubstr("out of memory"));
  EXPECT_THAT(describe_failure(std::system_error{std::make_error_code(std::errc::resource_unavailable_try_again)}),
              HasSubstr("out of memory"));
}

}  // namespace
}  // namespace gpudiff
