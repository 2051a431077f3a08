#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <array>
#include <thread>

#include "io/atomic_file.hpp"
#include "io/atomic_folder.hpp"
#include "tests/support/workspace.hpp"

namespace gpudiff {
namespace {

using plain_mounts = workspace;

/// Makes a system call fail on this thread, as it does on a file system that lacks it.
bool refuse_call(unsigned number, unsigned cause) {
  std::array<sock_filter, 4> filter{{{BPF_LD | BPF_W | BPF_ABS, 0, 0, 0},
                                     {BPF_JMP | BPF_JEQ | BPF_K, 0, 1, number},
                                     {BPF_RET | BPF_K, 0, 0, SECCOMP_RET_ERRNO | cause},
                                     {BPF_RET | BPF_K, 0, 0, SECCOMP_RET_ALLOW}}};
  sock_fprog const program{4, filter.data()};
  return ::prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0 && ::prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program) == 0;
}

TEST_F(plain_mounts, a_file_is_published_once_without_hard_links) {
  std::thread{[&] {
    if (!refuse_call(SYS_linkat, EPERM)) GTEST_SKIP() << "no seccomp";
    EXPECT_TRUE(publish_file_once(path("plan"), "first"));
    EXPECT_FALSE(publish_file_once(path("plan"), "second"));
    EXPECT_EQ(read("plan"), "first");
    ASSERT_TRUE(refuse_call(SYS_renameat2, EINVAL));
    EXPECT_THAT(error_of([&] { publish_file_once(path("other"), ""); }), HasSubstr("shards need hard links or"));
    EXPECT_THAT(files(), ElementsAre("plan"));
  }}.join();
}

TEST_F(plain_mounts, a_folder_is_replaced_without_an_exchange) {
  write("out/old", "old");
  std::atomic<bool> const never{false};
  std::thread{[&] {
    if (!refuse_call(SYS_renameat2, EINVAL)) GTEST_SKIP() << "no seccomp";
    {
      atomic_folder folder{path("out/")};
      folder.add("part/new", 3, 3).write(0, bytes_in("new"));
      EXPECT_THAT(error_of([&] { folder.commit(never); }), HasSubstr("holds old"));
    }
    EXPECT_THAT(files(), ElementsAre("out/old"));
    ASSERT_EQ(std::remove(path("out/old").c_str()), 0);
    for (char const* name : {"earlier", "part/new"}) {
      atomic_folder folder{path("out/")};
      folder.add(name, 3, 3).write(0, bytes_in("new"));
      folder.commit(never);
    }
    EXPECT_THAT(files(), ElementsAre("out/.gpudiff-folder.json", "out/part/new"));
  }}.join();
}

TEST_F(plain_mounts, a_write_that_cannot_seek_names_the_cause) {
  std::array<int, 2> ends{};
  ASSERT_EQ(::pipe(ends.data()), 0);
  descriptor const input{ends[0]};
  descriptor const output{ends[1]};
  EXPECT_THAT(error_of([&] { output.write_at(5, bytes_in("x")); }), HasSubstr("cannot write out of order"));
}

}  // namespace
}  // namespace gpudiff
