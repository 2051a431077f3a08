#include <sys/stat.h>

#include "formats/open.hpp"
#include "io/atomic_file.hpp"
#include "io/cpu_count.hpp"
#include "io/local_store.hpp"
#include "tests/support/memory_store.hpp"
#include "tests/support/workspace.hpp"

namespace gpudiff {
namespace {

using file_access = workspace;

TEST_F(file_access, an_uncommitted_file_leaves_the_old_one_and_nothing_else) {
  write("out", "old");
  {
    atomic_file file{path("out")};
    file.append("new");
  }
  EXPECT_EQ(read("out"), "old");
  EXPECT_THAT(files(), ElementsAre("out"));
}

TEST_F(file_access, a_commit_creates_folders_and_keeps_permissions) {
  write_file_atomically(path("a/b/out"), "one");
  chmod(path("a/b/out").c_str(), 0600);
  write_file_atomically(path("a/b/out"), "two");
  EXPECT_EQ(shell("stat -c %a a/b/out; cat a/b/out").out, "600\ntwo");
}

TEST_F(file_access, writing_to_a_link_leaves_its_target_alone) {
  write("blob", "shared");
  shell("ln -s blob link");
  write_file_atomically(path("link"), "new");
  EXPECT_EQ(read("blob"), "shared");
}

TEST_F(file_access, pipes_are_neither_replaced_nor_waited_for) {
  shell("mkfifo pipe");
  EXPECT_THAT(error_of([&] { write_file_atomically(path("pipe"), ""); }), HasSubstr("pipe"));
  EXPECT_THAT(error_of([&] { return local_store()->open(path("pipe")); }), HasSubstr("not a regular file"));
}

TEST_F(file_access, a_file_that_shrinks_or_is_replaced_is_an_error) {
  write("in", "12345678");
  auto const file = local_store()->open(path("in"));
  std::string buffer(8, ' ');
  write("in", "1234");
  EXPECT_THAT(error_of([&] { file->read(0, writable_bytes_in(buffer)); }), HasSubstr("shrank"));
  write_file_atomically(path("in"), "87654321");
  EXPECT_THAT(error_of([&] { file->require_unchanged(); }), HasSubstr("replaced"));
}

TEST(stores, a_model_folder_is_read_through_any_store) {
  test_tensor const weight = vector_of("w", dtype::f32, {1, 2});
  auto const files = std::make_shared<memory_store>(std::map<std::string, std::string>{
      {"bucket/m/model.safetensors.index.json", R"({"weight_map": {"w": "part.safetensors"}})"},
      {"bucket/m/part.safetensors", safetensors_bytes({weight})}});
  checkpoint const index = open_checkpoint("bucket/m", {.files = files});
  ASSERT_EQ(index.tensors.size(), 1);
  EXPECT_EQ(index.tensors[0].where.read(0, 8), weight.bytes);
}

TEST_F(file_access, cpu_quota_is_the_tightest_on_the_way_down) {
  write("v2/job/cpu.max", "250000 100000\n");
  write("v2/job/step/cpu.max", "max 100000\n");
  EXPECT_EQ(cgroup_cpu_quota("0::/job/step\n", path("v2")), 3);
  write("v1/cpu/cpu.cfs_quota_us", "100000\n");
  write("v1/cpu/cpu.cfs_period_us", "100000\n");
  EXPECT_EQ(cgroup_cpu_quota("3:cpu,cpuacct:/docker/x\n2:cpuset:/\n", path("v1")), 1);
  EXPECT_EQ(cgroup_cpu_quota("0::/\n", path("none")), std::nullopt);
}

}  // namespace
}  // namespace gpudiff
