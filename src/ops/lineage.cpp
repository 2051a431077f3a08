#include "formats/checkpoint_files.hpp"
#include "formats/delta_keys.hpp"
#include "formats/folders/find_models.hpp"
#include "io/paths.hpp"
#include "lineage/kept_sketches.hpp"
#include "lineage/presentation.hpp"
#include "ops/adapters/adapter_ops.hpp"
#include "ops/framework/context.hpp"
#include "ops/framework/declarations.hpp"

namespace gpudiff {
namespace {

/// Each pair takes memory, and a place in the report.
constexpr std::size_t most_models_in_lineage = 5000;

std::vector<std::string> models_below_inputs(job const& task, store const& files) {
  return find_models(files, task.inputs, [&](std::string const& path) { return task.resolve(path); });
}

class registry_reader {
 public:
  explicit registry_reader(op_context& context) : context_{context}, task_{context.task()} {
    if (!task_.flag("resume")) return;
    array const settings{task_.option("include"), task_.option("exclude"), task_.option("root")};
    kept_.emplace(join_path(task_.resolve(task_.option("out").text()), ".gpudiff/lineage"), settings, task_.files,
                  [&context](std::string message) { context.warn(std::move(message)); });
  }

  lineage::registry read(std::vector<std::string> const& paths) {
    std::vector<std::optional<lineage::sketched_model>> known;
    std::uint64_t bytes = 0;
    for (std::string const& path : paths) {
      context_.runner().watcher().throw_if_stopped();
      known.push_back(kept_ ? kept_->recall(task_.resolve(path)) : std::nullopt);
      for (std::string const& file :
           known.back() ? std::vector<std::string>{} : checkpoint_files_under(*task_.files, task_.resolve(path)))
        bytes += task_.files->status(file).value_or(file_status{}).size;
    }
    context_.runner().expect(bytes);
    lineage::registry found;
    for (std::size_t i = 0; i < paths.size(); ++i) {
      context_.runner().watcher().throw_if_stopped();
      if (!known[i]) known[i] = try_to_read(paths[i], found.errors);
      if (!known[i]) continue;
      known[i]->described.set("path", paths[i]);
      for (std::string const& warning : known[i]->warnings) context_.warn(warning);
      found.models.push_back(std::move(*known[i]));
    }
    return found;
  }

 private:
  std::optional<lineage::sketched_model> try_to_read(std::string const& path,
                                                     std::vector<lineage::unread_model>& errors) {
    auto const observer = std::make_shared<observed_store const>(task_.files, kept_.has_value());
    lineage::sketched_model sketched;
    file_readers readers;
    try {
      sketched = read_model(path, observer, readers);
    } catch (error const& cause) {
      if (cause.code() == errc::interrupted || cause.code() == errc::device || cause.code() == errc::refused) throw;
      errors.push_back({path, cause.what()});
      return std::nullopt;
    } catch (remote_error const& cause) {
      errors.push_back({path, cause.what()});
      return std::nullopt;
    }
    if (kept_ && sketched.described["format"].text() != name_of(file_format::memory))
      kept_->keep(task_.resolve(path), sketched, observer->observations(), readers);
    return sketched;
  }

  lineage::sketched_model read_model(std::string const& path, std::shared_ptr<store const> const& files,
                                     file_readers& readers) {
    model input = context_.open_briefly(path, files);
    if (delta_keys::is_exact_delta(*input.stored)) fail(errc::unsupported, "{}", delta_keys::exact_delta_message(path));
    lineage::sketched_model sketched{.warnings = vector_from(input.show(view::decoded), &notice::message)};
    input.tensors = context_.select(*input.index);
    if (input.tensors.empty()) fail(errc::unsupported, "{}: it has no tensors to compare", path);
    sketched.described = describe_model(input);
    sketched.described.add("parameters", input.parameters());
    sketched.settings = whole_scaling_of(input);
    sketched.recorded = lineage::read_origin(*files, task_.resolve(path), input.stored);
    lineage::sketch_model(context_.runner(), input, sketched);
    for (auto const& file : input.stored->files) {
      with_context(file->path(), [&] { file->require_unchanged(); });
      readers = readers.limited_by(file->status().readers);
      if (input.stored->format != file_format::memory)
        sketched.files.emplace_back(formatted("{} {}", file->status().inode, file->status().stamp()), file->size());
    }
    return sketched;
  }

  op_context& context_;
  job const& task_;
  std::optional<lineage::kept_sketches> kept_;
};

report run_lineage(op_context& context) {
  std::vector<std::string> const paths = context.task().checkpoints();
  if (paths.size() > most_models_in_lineage) {
    fail(errc::unsupported, "these are {}, past the limit of {}; give fewer folders at a time",
         counted(paths.size(), "model"), with_commas(most_models_in_lineage));
  }
  lineage::registry found = registry_reader{context}.read(paths);
  if (!context.task().flag("resume") || found.models.empty()) context.require_includes_matched();
  if (found.models.empty()) fail(errc::corrupt_file, "{}", found.errors.at(0).message);
  auto const whole = std::make_shared<lineage::descent const>(std::move(found.models), context.runner().threads(),
                                                              context.runner().watcher());
  return lineage::report_of(whole, found.errors);
}

}  // namespace

op_spec lineage_op() {
  return {.name = "lineage",
          .summary = "which models are copies, and what came from what",
          .inputs = {"PATH"},
          .takes_many = true,
          .options = {{.name = "resume", .help = "keep sketches in --out, and read only what is new"},
                      {"out", option_kind::output_path, "DIR", "the folder for those sketches", "gpudiff-out"}},
          .run = run_lineage,
          .checkpoints_of = models_below_inputs,
          .keeps_history = true};
}

}  // namespace gpudiff
