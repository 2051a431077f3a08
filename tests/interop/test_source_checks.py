"""The project's own linters find what they are for."""

import pytest
from check_layers import problems_in
from check_statements import lines_with_ternary_statements


@pytest.mark.parametrize(
    ("path", "code", "advice"),
    [
        ("src/ops/x.cpp", "auto index = open_checkpoint(path);", "use open_model"),
        ("src/formats/ranks/x.hpp", '#include "formats/open.hpp"', "use open_model"),
        ("src/ops/x.cpp", "if (plain_name(a) == plain_name(b)) {}", "use pair_models"),
        ("src/audit/rules/x.cpp", "bool is_gone(store const& files);", "read before"),
        ("src/models/x.cpp", '#include "engine/engine.hpp"', "must not include engine"),
    ],
)
def test_leaving_the_road_is_found_in_code_and_not_in_comments(path, code, advice):
    (problem,) = problems_in(path, code)
    assert advice in problem
    assert not list(problems_in(path, f"// {code}"))


def test_a_ternary_is_a_statement_only_where_its_value_is_unused():
    code = """void f() {
      int x = a ? b : c;
      g(a ? b : c, "a ? b() : c();");
      for (int i = 0; i < n; ++i) a ? b() : c();
      (a ? left : right).push_back(1);
      auto h = [&] { a ? b() : c(); };
      return a ? b : c;
    }"""
    assert list(lines_with_ternary_statements(code)) == [4, 6]
