#include "lineage/sketch_file.hpp"

#include <algorithm>
#include <bit>

#include "core/json.hpp"

namespace gpudiff::lineage {
namespace {

constexpr std::string_view sketches_format = "sketches/1";

void append_bytes(std::string& out, byte_view bytes) {
  out.append(reinterpret_cast<char const*>(bytes.data()), bytes.size());
}

/// Fills `out` from the front of `rest`.
void take_bytes(std::string_view& rest, byte_span out) {
  if (rest.size() < out.size()) fail(errc::corrupt_file, "it has fewer numbers than its header lists");
  std::ranges::copy(bytes_in(rest.substr(0, out.size())), out.begin());
  rest.remove_prefix(out.size());
}

value header_of(sketched_model const& model, std::span<observation const> evidence) {
  auto const describe_tensor = [](sketched_tensor const& one) {
    return object{{"name", one.header.name},
                  {"shape", one.header.dims},
                  {"dtype", one.type_name},
                  {"quantized", one.is_quantized},
                  {"buckets", one.found.sums.size()}};
  };
  auto const describe_base = [](named_base const& one) { return object{{"name", one.name}, {"place", one.place}}; };
  auto const describe_answer = [](observation const& seen) {
    return object{{"asked", name_of(seen.asked)}, {"path", seen.path}, {"stamp", seen.answer}, {"proof", seen.proof}};
  };
  return object{{"format", sketches_format},
                {"model", model.described},
                {"digest", model.digest},
                {"settings", model.settings},
                {"unread_weights", model.unread_weights},
                {"bases", vector_from<value>(model.recorded.bases, describe_base)},
                {"step", model.recorded.step},
                {"merge", model.recorded.merge},
                {"warnings", model.warnings},
                {"sizes", vector_from<value>(model.files,
                                             [](auto const& file) {
                                               return array{file.first, file.second};
                                             })},
                {"files", vector_from<value>(evidence, describe_answer)},
                {"tensors", vector_from<value>(model.tensors, describe_tensor)},
                {"digested", vector_from<value>(model.digests, [](auto const& entry) { return entry.first; })}};
}

sketched_tensor decode_tensor(value const& described, std::string_view& rest) {
  shape const dims = vector_from(described["shape"].items(), [](value const& n) { return n.if_count().value_or(0); });
  std::uint64_t const buckets = described["buckets"].if_count().value_or(0);
  if (!std::has_single_bit(buckets) || buckets < sketch::least_buckets || buckets > kernels::sketch_buckets ||
      element_count(dims) == 0)
    fail(errc::corrupt_file, "tensor '{}' has no valid size", described["name"].text());
  sketched_tensor one{tensor{{described["name"].text(), dtype::f32, dims}, {}}, described["dtype"].text(),
                      described["quantized"].is_true()};
  one.found.sums.resize(buckets);
  take_bytes(rest, one.found.digest.emplace());
  for (double* const number : {&one.found.squares, &one.found.spread, &one.rounding})
    take_bytes(rest, std::as_writable_bytes(std::span{number, 1}));
  take_bytes(rest, std::as_writable_bytes(std::span{one.found.sums}));
  return one;
}

}  // namespace

std::string encode_sketches(sketched_model const& model, std::span<observation const> evidence) {
  std::string bytes = to_json(with_bytes_escaped(header_of(model, evidence))) + "\n";
  for (sketched_tensor const& one : model.tensors) {
    append_bytes(bytes, one.found.digest.value());
    for (double const number : {one.found.squares, one.found.spread, one.rounding}) append_little(bytes, number);
    append_bytes(bytes, std::as_bytes(std::span{one.found.sums}));
  }
  for (auto const& [name, digest] : model.digests) append_bytes(bytes, digest);
  append_bytes(bytes, hash_bytes(bytes_in(bytes)));
  return bytes;
}

stored_sketches decode_sketches(std::string_view bytes) {
  std::size_t const line_end = bytes.find('\n');
  value const header = with_bytes_restored(parse_json(bytes.substr(0, line_end)));
  if (header["format"].text() != sketches_format)
    fail(errc::unsupported, "its format is '{}', and this gpudiff reads {}", header["format"].text(), sketches_format);
  std::string_view const body = bytes.substr(0, bytes.size() - std::min(bytes.size(), sizeof(hash128)));
  if (line_end >= body.size() || !std::ranges::equal(hash_bytes(bytes_in(body)), bytes_in(bytes.substr(body.size()))))
    fail(errc::corrupt_file, "its checksum does not match");

  stored_sketches found{{.described = header["model"].members(),
                         .digest = header["digest"].text(),
                         .settings = header["settings"].text(),
                         .unread_weights = header["unread_weights"].texts(),
                         .recorded = {{}, header["step"].if_number(), header["merge"]},
                         .warnings = header["warnings"].texts()},
                        {}};
  for (value const& file : header["sizes"].items()) {
    if (file.items().size() == 2)
      found.model.files.emplace_back(file.items()[0].text(), file.items()[1].if_count().value_or(0));
  }
  for (value const& base : header["bases"].items())
    found.model.recorded.bases.push_back({base["name"].text(), base["place"].text()});
  for (value const& seen : header["files"].items()) {
    std::optional<question> const asked = enum_named<question>(seen["asked"].text());
    if (!asked) fail(errc::corrupt_file, "it lists a file in an unknown way");
    found.evidence.push_back({*asked, seen["path"].text(), seen["stamp"].text(), seen["proof"].text()});
  }
  std::string_view rest = body.substr(line_end + 1);
  for (value const& described : header["tensors"].items())
    found.model.tensors.push_back(decode_tensor(described, rest));
  for (std::string const& name : header["digested"].texts())
    take_bytes(rest, found.model.digests.emplace_back(name, hash128{}).second);
  return found;
}

}  // namespace gpudiff::lineage
