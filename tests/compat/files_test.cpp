#include "core/json.hpp"
#include "formats/zip/read.hpp"
#include "tests/compat/released.hpp"

namespace gpudiff {
namespace {

class released_files : public for_each_release<released_inputs> {
 protected:
  /// The XML of each row of a workbook.
  static std::vector<std::string> rows_of(std::string const& bytes) {
    zip::archive const book{in_memory(bytes), bytes.size()};
    std::string const xml = book.read(*book.find("xl/worksheets/sheet1.xml"), 1 << 20);
    std::vector<std::string> rows;
    for (std::size_t at = xml.find("<row"); at != std::string::npos; at = xml.find("<row", at + 1))
      rows.push_back(xml.substr(at, xml.find("</row>", at) - at));
    return rows;
  }

  static std::size_t cells_in(std::string const& row) {
    std::size_t cells = 0;
    for (std::size_t at = row.find("<c "); at != std::string::npos; at = row.find("<c ", at + 1)) ++cells;
    return cells;
  }
};
INSTANTIATE_TEST_SUITE_P(, released_files, testing::ValuesIn(releases), name_of_release);

TEST_P(released_files, an_exact_delta_restores_every_bit) {
  for (auto const& [inputs, tuned] :
       {std::pair{"base exact.safetensors", "tuned"}, {"wide wide-exact.safetensors", "wider"}}) {
    report_of(formatted("apply {} -o out.safetensors", inputs));
    EXPECT_THAT(load("out.safetensors"), testing::UnorderedElementsAreArray(load(tuned)));
    EXPECT_EQ(metadata_of("out.safetensors")["title"].text(), metadata_of(tuned)["title"].text());
  }
}

TEST_P(released_files, a_workbook_keeps_its_rows_and_gains_new_ones_under_the_same_headings) {
  write("stats.xlsx", read_file(released_path("state/stats.xlsx")));
  std::vector<std::string> const before = rows_of(read("stats.xlsx"));
  ASSERT_EQ(before.size(), 6);
  report_of("stats base stats.xlsx");
  std::vector<std::string> const after = rows_of(read("stats.xlsx"));
  ASSERT_EQ(after.size(), 11);
  EXPECT_EQ(std::vector(after.begin(), after.begin() + 6), before);
  for (std::size_t row = 1; row < 6; ++row) EXPECT_EQ(cells_in(after[row + 5]), cells_in(before[row]));
}

class files_of_0_2_0 : public released_inputs {
 protected:
  files_of_0_2_0() : released_inputs{"0.2.0"} {}
};

TEST_F(files_of_0_2_0, an_exact_delta_of_a_folder_restores_its_config) {
  report_of("apply llama exact-folder.safetensors -o out/");
  EXPECT_EQ(load("out/model.safetensors").size(), 3);
  EXPECT_THAT(load("out/model.safetensors"), testing::UnorderedElementsAreArray(load("chat/model.safetensors")));
  for (std::string const name : {"config.json", "tokenizer.json"}) EXPECT_EQ(read("out/" + name), read("chat/" + name));
}

TEST_F(files_of_0_2_0, a_merge_is_made_again_from_its_recipe) {
  value const recipe = parse_json(metadata_of("merged.safetensors")["gpudiff.merge"].text());
  ASSERT_EQ(recipe["format"].text(), "merge/1");
  object job{{"op", "merge"}, {"base", recipe["base"]["name"]}, {"output", "again.safetensors"}};
  job.add("inputs", names_in(recipe["models"]));
  for (char const* option : {"method", "weights", "scale", "density", "seed"}) job.add(option, recipe[option]);
  run(to_json(job));
  expect_released_weights("again.safetensors", "inputs/merged.safetensors");
}

TEST_F(files_of_0_2_0, an_output_folder_is_replaced_only_while_it_is_as_recorded) {
  restore_times();
  // The record was the last file to change.
  shell("cp -a release edited; cp -a release swapped; sleep 0.02; chmod u+w */.gpudiff-folder.json; sleep 0.02");
  shell("touch edited/config.json; cp -p release/model.safetensors swapped/");
  report_of("cast chat -o edited/", 2);
  report_of("cast chat -o swapped/", 2);
  report_of("cast chat -o release/");
  EXPECT_EQ(read("release/config.json"), read("chat/config.json"));
}

}  // namespace
}  // namespace gpudiff
