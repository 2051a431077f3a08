#include "jobs/live_session.hpp"

#include <set>

#include "formats/memory/held_store.hpp"
#include "formats/memory/lent.hpp"
#include "jobs/make_job.hpp"

namespace gpudiff {

kernels::card_access& live_session::access_to(int card) {
  try {
    return *devices_->gpu(card).backend().caller_memory();
  } catch (error const& cause) {
    fail(cause.code(), "a tensor is on cuda:{}, which gpudiff cannot use: {}; move the tensors to the CPU", card,
         cause.what());
  }
}

std::uintptr_t live_session::stream_of(int card) { return access_to(card).stream_handle(); }

tensor live_session::borrow(value const& described) {
  std::optional<dtype> const type = dtype_named(described["dtype"].text());
  if (!type) fail(errc::unsupported, "its dtype {} is unsupported", described["dtype"].text());
  lent_array given{described["address"].if_count().value(),
                   static_cast<std::int32_t>(described["card"].if_integer().value()),
                   traits_of(*type).block_bytes,
                   {},
                   {}};
  for (value const& size : described["shape"].items()) given.dims.push_back(size.if_count().value());
  for (value const& step : described["steps"].items()) given.steps.push_back(step.if_integer().value());
  tensor entry{{described["name"].text(), *type, given.dims},
               lent(given, [this](memory_view const& view, std::uint64_t offset, byte_span out) {
                 access_to(view.card).download(view, offset, out);
               })};
  // torch counts pairs of F4 values.
  if (!entry.dims.empty()) entry.dims.back() *= traits_of(*type).block_values;
  return entry;
}

report live_session::run(value const& request, activity& watcher) {
  run_environment environment{.watcher = watcher, .devices = devices_};
  auto const files = std::make_shared<held_store>(environment.files);
  std::set<int> cards;
  for (auto const& [name, model] : request["models"].members()) {
    checkpoint index;
    for (value const& described : model["tensors"].items()) {
      std::string const place = formatted("{}: tensor '{}'", name, described["name"].text());
      index.tensors.push_back(with_context(place, [&] { return borrow(described); }));
      if (memory_view const* const view = index.tensors.back().where.data->resident()) cards.insert(view->card);
    }
    for (std::string const& part : model["unread"].texts()) index.unread.push_back({part, false});
    files->add_model(name, std::move(index));
  }
  for (auto const& [path, content] : request["files"].members()) files->add_file(path, content.text());
  for (int const card : cards) access_to(card).wait_for_caller();
  return execute_alone(make_job(request["job"].members(), {}, {}, job_origin::command_line, files), environment).result;
}

}  // namespace gpudiff
