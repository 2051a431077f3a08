#include "core/text.hpp"

#include <random>

#include "core/decode_text.hpp"
#include "core/json.hpp"
#include "core/ranges.hpp"
#include "report/printable.hpp"
#include "tests/support/workspace.hpp"

namespace gpudiff {
namespace {

TEST(text, natural_order_compares_numbers_by_value) {
  std::vector<std::string> const sorted{"",    "a", "a.01", "a.1", "a.2", "a.2.b", "a.10", "a.99999999999999999999999",
                                        "a.b", "b"};
  for (std::size_t i = 0; i < sorted.size(); ++i) {
    for (std::size_t j = 0; j < sorted.size(); ++j)
      EXPECT_EQ(natural_less(sorted[i], sorted[j]), i < j) << i << " " << j;
  }
}

TEST(text, contains_finds_what_find_does) {
  std::minstd_rand random{1};  // NOLINT(cert-*): seeded.
  auto const word = [&](std::size_t longest) {
    std::string letters(random() % (longest + 1), ' ');
    std::ranges::generate(letters, [&] { return std::string_view{"ab.\0\xE9", 5}[random() % 5]; });
    return letters;
  };
  for (int round = 0; round < 5000; ++round) {
    std::string const text = word(70);
    std::string const part = word(5);
    ASSERT_EQ(contains(text, part), text.find(part) != std::string::npos) << text << " " << part;
  }
}

TEST(text, natural_order_is_total_on_random_names) {
  std::mt19937 random{7};
  std::vector<std::string> names(150);
  for (std::string& name : names) {
    for (auto length = random() % 6; length != 0; --length) name += "0019.a"[random() % 6];
  }
  sort_naturally(names);
  for (std::size_t i = 0; i < names.size(); ++i) {
    for (std::size_t j = i + 1; j < names.size(); ++j)
      ASSERT_EQ(natural_less(names[i], names[j]), names[i] != names[j]) << names[i] << " " << names[j];
  }
}

TEST(text, globs_cross_dots_and_a_name_matches_itself) {
  EXPECT_TRUE(glob_matches("*.bias", "a.b/c.bias"));
  EXPECT_TRUE(glob_matches("h.[0-3].*", "h.2.w"));
  EXPECT_TRUE(glob_matches("w[0]", "w[0]"));
  EXPECT_FALSE(glob_matches("bias", "a.bias"));
}

TEST(text, a_name_is_suggested_only_when_it_is_close) {
  EXPECT_EQ(suggestion("Dtpye", {"device", "dtype", "type"}), "; did you mean 'dtype'?");
  EXPECT_EQ(suggestion("--struct", {"--structure-only"}), "; did you mean '--structure-only'?");
  EXPECT_EQ(suggestion("--accept", {"--quiet", "--all"}), "");
  EXPECT_EQ(suggestion("--x", {"--v"}), "");
}

TEST(text, sizes_and_counts_read_well) {
  EXPECT_EQ(human_bytes(999), "999 B");
  EXPECT_EQ(human_bytes(999'999), "1.00 MB");
  EXPECT_EQ(human_bytes(12'340'000'000), "12.3 GB");
  EXPECT_EQ(counted(1234567, "value"), "1,234,567 values");
}

TEST(text, dtypes_are_read_as_people_spell_them) {
  for (char const* name : {"F16", "fp16", "float16", "Half", "torch.float16"})
    EXPECT_EQ(parse_float_dtype(name), dtype::f16) << name;
  EXPECT_EQ(parse_float_dtype("BFloat16"), dtype::bf16);
  EXPECT_EQ(parse_float_dtype("float"), dtype::f32);
  EXPECT_EQ(parse_float_dtype("float8_e4m3fn"), dtype::f8_e4m3);
  EXPECT_EQ(parse_float_dtype("int8"), std::nullopt);
}

TEST(unicode, printable_disarms_terminal_codes) {
  EXPECT_EQ(printable("a\x1b[31m\n\xff重"), "a\\x1b[31m\\x0a\\xff重");
  EXPECT_EQ(printable(std::string{"\xe2\x80"} + "\xae"), "\\u202e");
  EXPECT_EQ(display_width("重みa"), 5);
}

TEST(unicode, text_files_decode_from_every_encoding) {
  EXPECT_EQ(decode_text_file("\xEF\xBB\xBF[é]"), "[é]");
  EXPECT_EQ(decode_text_file({"\xFF\xFE[\0\x3D\xD8\x42\xDE", 8}), "[🙂");
  EXPECT_EQ(decode_text_file({"\0[\0\xE9", 4}), "[é");
  EXPECT_EQ(decode_text_file({"\xFF\xFE\0\0[\0\0\0", 8}), "[");
  EXPECT_EQ(decode_text_file({"\0\0\0[\0\0\0]", 8}), "[]");
  EXPECT_EQ(decode_text_file("\xEF\xBB\xBF\xEF\xBB\xBF[]"), "[]");
  EXPECT_THAT(error_of([] { decode_text_file("[\n\xE9]"); }), HasSubstr("line 2"));
}

TEST(json, writes_numbers_and_strings_exactly) {
  EXPECT_EQ(to_json(array{0.1, 1.0, 1e300, -3, ~std::uint64_t{0}, reference::nan, "a\"\\\n\x01é\xff"}),
            R"([0.1,1.0,1e+300,-3,18446744073709551615,null,"a\"\\\n\u0001é�"])");
}

TEST(json, writes_a_long_lazy_array_in_order_on_any_thread_count) {
  for (std::size_t const size : {1, 257, 4096, 4097, 9000}) {
    std::string expected = "{\n  \"rows\": [";
    for (std::size_t i = 0; i < size; ++i) expected += formatted("{}\n    {{\"i\": {}}}", i == 0 ? "" : ",", i);
    expected += "\n  ],\n  \"after\": 1\n}\n";
    object const content{{"rows", lazy_array{size, [](std::size_t i) { return object{{"i", i}}; }}}, {"after", 1}};
    for (unsigned const threads : {1, 2, 7}) {
      std::string text;
      write_json(
          content, [&](std::string_view piece) { text += piece; }, threads);
      EXPECT_TRUE(text == expected) << size << " items on " << threads;
    }
  }
}

TEST(json, refuses_duplicate_keys_and_deep_nesting) {
  EXPECT_THAT(error_of([] { parse_json(R"([{"a": 1, "a": 2}])"); }), HasSubstr("duplicate key 'a'"));
  EXPECT_THAT(error_of([] { parse_json(std::string(100000, '[')); }), HasSubstr("limit of 64 levels"));
}

TEST(json, reads_numbers_exactly_and_refuses_what_is_no_text) {
  value const numbers = parse_json("[18446744073709551615, -9223372036854775808, 1e23, 0.9868011474609375, 1e-400]");
  EXPECT_EQ(numbers.items()[0].if_count(), UINT64_MAX);
  EXPECT_EQ(numbers.items()[1].if_integer(), INT64_MIN);
  EXPECT_EQ(numbers.items()[2].if_number(), 1e23);
  EXPECT_EQ(numbers.items()[3].if_number(), 0.9868011474609375);
  EXPECT_EQ(numbers.items()[4].if_number(), 0);
  for (char const* text : {"[\"\xff\"]", R"({"\udc00": 1})", "[NaN]", "[1,]", "[1] 2", ""})
    EXPECT_THAT(error_of([&] { parse_json(text); }), HasSubstr("invalid JSON")) << text;
}

TEST(json, pythons_form_keeps_what_is_not_finite) {
  EXPECT_EQ(to_json(parse_python_json(R"([NaN, -Infinity, "a NaN", -1])")), R"(["NaN","-Infinity","a NaN",-1])");
}

TEST(json, relaxed_form_leaves_strings_alone_and_keeps_line_numbers) {
  EXPECT_EQ(to_json(parse_relaxed_json("[\"// #,]\\\"\", /* x */ 1, // y\r\n # z\n]")), R"(["// #,]\"",1])");
  EXPECT_THAT(error_of([] { parse_relaxed_json("/*\n\n*/ [1 2]"); }), HasSubstr("line 3"));
}

}  // namespace
}  // namespace gpudiff
