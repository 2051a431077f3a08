#include "tests/support/workspace.hpp"

namespace gpudiff {
namespace {

using full_disk = workspace;

/// Stable Diffusion v1 in miniature, with each part larger than the free space.
std::vector<test_tensor> three_parts(unsigned seed) {
  return {sample_tensor("model.diffusion_model.out.0.weight", dtype::f32, {9000}, seed),
          sample_tensor("first_stage_model.encoder.w", dtype::f32, {9000}, seed),
          sample_tensor("cond_stage_model.transformer.text_model.encoder.mlp.w", dtype::f32, {9000}, seed)};
}

TEST_F(full_disk, every_writing_op_fails_clearly_and_keeps_the_earlier_file) {
  std::string const mounted = "unshare -rm sh -c 'mount -t tmpfs -o size=8k none small && ";
  if (shell("mkdir small; " + mounted + "true'").exit_status != 0) GTEST_SKIP() << "tmpfs cannot be mounted here";
  write("tables/UNET-v1-SD.txt", "out.0.weight [9000]");
  write("tables/VAE-v1-SD.txt", "encoder.w [9000]");
  write("tables/CLIP-v1-SD.txt", "encoder.mlp.w [9000]");
  save("a", three_parts(1));
  save("b", three_parts(2));
  ASSERT_EQ(shell("gpudiff delta a b --exact -o exact.safetensors").exit_status, 0);
  for (std::string const op :
       {"cast a", "delta a b", "delta a b --exact", "apply a exact.safetensors", "transplant a b",
        "prune a --tables tables --dtype keep", "extract a --tables tables --component vae",
        "remove a --tables tables --component vae", "replace a b --tables tables --component vae"}) {
    command_result const done = shell(formatted(
        "{}echo old >small/o.safetensors; gpudiff {} -o small/o.safetensors; echo $?; ls -A small; cat small/*'",
        mounted, op));
    EXPECT_EQ(done.out, "2\no.safetensors\nold\n") << op;
    EXPECT_THAT(done.err, AllOf(HasSubstr("small/o.safetensors"), HasSubstr("No space left"))) << op;
  }
}

}  // namespace
}  // namespace gpudiff
