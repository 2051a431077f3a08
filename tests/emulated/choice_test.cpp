#include <map>
#include <sstream>

#include "tests/support/workspace.hpp"

namespace gpudiff {
namespace {

/// Which device the real command line takes, and what it asks of CUDA.
class emulated_choice : public workspace {
 protected:
  /// Megabytes on a CPU this slow count as gigabytes do on a real one.
  static constexpr char const* slow_cpu = "GPUDIFF_RATES=pair_sums=0.0001,histogram=0.0001,transform=0.0001 ";
  static constexpr char const* with_nvml = "LD_LIBRARY_PATH=" GPUDIFF_BINARY_DIR "/emulated_nvml ";

  emulated_choice() {
    for (unsigned const seed : {1, 2}) {
      save(seed == 1 ? "a" : "b", {vector_of("w", dtype::bf16, reference::bell(70001, seed, 0, 0.02)),
                                   vector_of("v", dtype::bf16, reference::bell(70001, seed + 2, 0, 0.02))});
    }
  }

  /// The log, with the emulation's trace.
  [[nodiscard]] std::string log_of(std::string const& settings, std::string const& arguments) const {
    command_result const found = shell(settings + " GPUDIFF_EMULATION_TRACE=1 gpudiff_emulated -v " + arguments);
    EXPECT_EQ(found.exit_status, 0) << found.err;
    return found.err;
  }

  static std::vector<std::uint64_t> events(std::string const& log, std::string const& name) {
    std::vector<std::uint64_t> numbers;
    std::istringstream lines{log};
    for (std::string line; std::getline(lines, line);) {
      if (line.starts_with("emulation: " + name)) numbers.push_back(std::stoull(line.substr(line.rfind(' '))));
    }
    return numbers;
  }

  /// Beyond what starting a card and its self-test cause.
  [[nodiscard]] std::vector<std::uint64_t> own_events(std::string const& arguments, std::string const& name) const {
    std::vector<std::uint64_t> const all = events(log_of("", arguments + " --device cuda --threads 1"), name);
    std::size_t const of_start = events(log_of("", "inspect a --device cuda"), name).size();
    return {all.begin() + static_cast<std::ptrdiff_t>(of_start), all.end()};
  }
};

TEST_F(emulated_choice, auto_takes_a_gpu_only_if_it_repays_its_start) {
  // 560,008 bytes of operands at 0.0001 GB/s take 5.6 s.
  std::string const rates = "GPUDIFF_RATES=pair_sums=0.0001,start=";
  EXPECT_THAT(log_of(rates + "5", "diff a b --threads 1"),
              AllOf(HasSubstr("on cuda:0: "), HasSubstr("5.6 s on 1 thread"), HasSubstr("takes 5 s to start")));
  EXPECT_THAT(log_of(rates + "6 GPUDIFF_EMULATION_FAULT=forbidden", "diff a b --threads 1"),
              AllOf(HasSubstr("on cpu: "), HasSubstr("5.6 s on 1 thread"), HasSubstr("takes 6 s to start")));
  EXPECT_THAT(log_of(rates + "5 GPUDIFF_EMULATION_FAULT=forbidden", "diff a b --threads 2"),
              AllOf(HasSubstr("on cpu: "), HasSubstr("2.8 s on 2 threads")));
  EXPECT_THAT(log_of(rates + "0,bus=0.00005 GPUDIFF_EMULATION_FAULT=forbidden", "diff a b --threads 1"),
              AllOf(HasSubstr("on cpu: "), HasSubstr("11.2 s on a GPU")));
}

TEST_F(emulated_choice, auto_counts_the_drivers_compiling_for_a_card_without_machine_code) {
  std::string const rates = "GPUDIFF_RATES=pair_sums=0.0001";
  std::string const newer = "GPUDIFF_EMULATION_FAULT=newer_card ";
  EXPECT_THAT(log_of(rates, "diff a b --threads 1"), HasSubstr("on cuda:0"));
  EXPECT_THAT(log_of(newer + rates, "diff a b --threads 1"),
              AllOf(HasSubstr("on cpu"), HasSubstr("takes 21 s to start")));
  EXPECT_THAT(log_of(newer + rates + ",compile=0", "diff a b --threads 1"), HasSubstr("on cuda:0"));
}

TEST_F(emulated_choice, auto_leaves_a_diff_of_72_mib_to_the_cpu) {
  write("large", framed(R"({"w":{"dtype":"F64","shape":[4718592],"data_offsets":[0,37748736]}})"));
  shell("truncate -s +37748736 large");
  EXPECT_THAT(log_of("GPUDIFF_EMULATION_FAULT=forbidden", "diff large large --threads 1"), HasSubstr("on cpu: "));
}

TEST_F(emulated_choice, jobs_too_small_for_a_gpu_repay_one_together) {
  shell("cp a c; cp b d");
  write("jobs.json", R"([{"op": "diff", "inputs": ["a", "b"]}, {"op": "diff", "inputs": ["c", "d"]}])");
  std::string const log = log_of("GPUDIFF_RATES=pair_sums=0.0001,start=8", "--manifest jobs.json --threads 1");
  EXPECT_THAT(log, AllOf(HasSubstr("on cuda:0"), Not(HasSubstr("on cpu"))));
}

TEST_F(emulated_choice, auto_leaves_a_nearly_full_card_alone) {
  std::string const two_cards = std::string{slow_cpu} + "GPUDIFF_EMULATION_DEVICES=2 GPUDIFF_EMULATION_FULL=";
  std::string const first_is_full = log_of(with_nvml + two_cards + "0", "diff a b");
  EXPECT_THAT(first_is_full, HasSubstr("on cuda:1"));
  EXPECT_THAT(events(first_is_full, "context"), ElementsAre(1));
  std::string const both_are_full = log_of(with_nvml + two_cards + "01", "diff a b");
  EXPECT_THAT(both_are_full, AllOf(HasSubstr("on cpu"), HasSubstr("is nearly full"), Not(HasSubstr("warning"))));
  EXPECT_THAT(events(both_are_full, "context"), IsEmpty());
  EXPECT_THAT(log_of(two_cards + "0", "diff a b"), HasSubstr("on cuda:1"));
  EXPECT_THAT(log_of(two_cards + "0", "diff a b --device cuda:0"), HasSubstr("on cuda:0"));
}

TEST_F(emulated_choice, each_of_sixteen_streams_gets_a_queue_unless_the_user_chose_a_number) {
  std::string const job = "diff a b --device cuda";
  EXPECT_THAT(events(log_of("env -u CUDA_DEVICE_MAX_CONNECTIONS", job), "queues"), ElementsAre(16));
  EXPECT_THAT(events(log_of("CUDA_DEVICE_MAX_CONNECTIONS=1", job), "queues"), ElementsAre(1));
}

TEST_F(emulated_choice, a_plan_without_kernels_stays_on_the_host) {
  for (std::string const job : {"delta a b --exact -o d.safetensors", "cast a -o copy.pt"}) {
    EXPECT_THAT(log_of(std::string{slow_cpu} + "GPUDIFF_EMULATION_FAULT=forbidden", job),
                HasSubstr("on cpu: it runs no kernel"));
    EXPECT_THAT(own_events(job, "upload"), IsEmpty());
  }
}

TEST_F(emulated_choice, a_machine_without_a_gpu_gets_no_warning) {
  for (std::string const machine : {"GPUDIFF_EMULATION_FAULT=no_driver", "CUDA_VISIBLE_DEVICES="}) {
    command_result const found = shell(slow_cpu + machine + " gpudiff_emulated diff a b");
    EXPECT_EQ(found.exit_status, 0);
    EXPECT_EQ(found.err, "");
    EXPECT_THAT(log_of(slow_cpu + machine, "diff a b"), HasSubstr(", but no "));
  }
}

TEST_F(emulated_choice, a_wrong_rate_is_named) {
  for (auto const& [rates, cause] : std::map<std::string, std::string>{{"buss=3", "'buss=3' names no rate"},
                                                                       {"bus=0", "positive number"},
                                                                       {"bus=3GB", "positive number"},
                                                                       {"bus", "positive number"}}) {
    command_result const found = shell("GPUDIFF_RATES=" + rates + " gpudiff_emulated diff a b");
    EXPECT_EQ(found.exit_status, 2);
    EXPECT_THAT(found.err, AllOf(HasSubstr("GPUDIFF_RATES"), HasSubstr(cause)));
  }
}

TEST_F(emulated_choice, a_card_pins_one_slab_of_under_128_mib) {
  write("large", framed(R"({"w":{"dtype":"F64","shape":[300000],"data_offsets":[0,2400000]}})"));
  shell("truncate -s +2400000 large");
  for (std::string const job : {"diff large large", "stats a large", "fingerprint a large", "delta a b -o d.pt"})
    EXPECT_THAT(events(log_of("", job + " --device cuda --threads 16"), "pinned"), ElementsAre(testing::Lt(128 << 20)));
}

TEST_F(emulated_choice, a_job_on_the_second_card_never_touches_the_first) {
  EXPECT_THAT(events(log_of("GPUDIFF_EMULATION_DEVICES=2", "stats a b --device cuda:1 --threads 2"), "context"),
              ElementsAre(1));
}

TEST_F(emulated_choice, cards_start_side_by_side) {
  write("jobs.json", R"([{"op": "stats", "inputs": "a"}, {"op": "stats", "inputs": "b"}])");
  std::string const log = log_of("GPUDIFF_EMULATION_DEVICES=2 GPUDIFF_EMULATION_FAULT=slow_start",
                                 "--manifest jobs.json --device cuda --threads 2");
  EXPECT_THAT(events(log, "context"), testing::UnorderedElementsAre(0, 1));
}

TEST_F(emulated_choice, a_batch_of_histograms_is_waited_for_once) {
  // A batch uploads its tiles and its tasks.
  std::size_t const batches = own_events("stats a", "upload").size() / 2;
  EXPECT_GE(batches, 1);
  EXPECT_EQ(own_events("stats a", "wait").size(), batches);
}

TEST_F(emulated_choice, one_upload_serves_every_jobs_kernels) {
  write("jobs.json", R"([{"op": "diff", "inputs": ["a", "b"]}, {"op": "stats", "inputs": ["a", "b"]},
                         {"op": "fingerprint", "inputs": ["a", "b"]}])");
  std::uint64_t uploaded = 0;
  for (std::uint64_t const bytes : own_events("--manifest jobs.json", "upload")) uploaded += bytes;
  std::uint64_t of_diff = 0;
  for (std::uint64_t const bytes : own_events("diff a b", "upload")) of_diff += bytes;
  EXPECT_GE(of_diff, 4 * 2 * 70001);
  EXPECT_LT(uploaded, of_diff + of_diff / 20);
}

TEST_F(emulated_choice, jobs_that_shared_a_lost_card_end_on_the_cpu) {
  write("jobs.json", R"([{"op": "diff", "inputs": ["a", "b"]}, {"op": "stats", "inputs": ["a", "b"]}])");
  ASSERT_EQ(shell("gpudiff --manifest jobs.json --device cpu --out expected").exit_status, 0);
  std::size_t const waits_of_start = events(log_of("", "inspect a --device cuda"), "wait").size();
  EXPECT_THAT(log_of(formatted("{}GPUDIFF_EMULATION_FAULT=device_lost:{}", slow_cpu, waits_of_start),
                     "--manifest jobs.json --out found"),
              AllOf(HasSubstr("launch failure"), HasSubstr("run again")));
  EXPECT_EQ(read("found/diff-b.json"), read("expected/diff-b.json"));
  EXPECT_EQ(read("found/stats-b.json"), read("expected/stats-b.json"));
}

}  // namespace
}  // namespace gpudiff
