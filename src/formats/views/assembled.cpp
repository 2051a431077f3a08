#include "formats/views/rearranged.hpp"

#include <algorithm>
#include <cstring>

#include "formats/views/view.hpp"
#include "io/paths.hpp"

namespace gpudiff {
namespace {

bool overlap(tensor_box const& a, tensor_box const& b) {
  for (std::size_t i = 0; i < a.dims.size(); ++i) {
    if (a.corner[i] >= b.corner[i] + b.dims[i] || b.corner[i] >= a.corner[i] + a.dims[i]) return false;
  }
  return true;
}

/// Whether each row of `right` goes on where that of `left` ends.
bool adjoins(tensor_box const& left, tensor_box const& right) {
  return right.corner.back() == left.corner.back() + left.dims.back() &&
         std::equal(left.corner.begin(), left.corner.end() - 1, right.corner.begin()) &&
         std::equal(left.dims.begin(), left.dims.end() - 1, right.dims.begin());
}

void require_within(shape const& dims, tensor_box const& chunk) {
  bool fits = chunk.dims.size() == dims.size() && chunk.corner.size() == dims.size();
  for (std::size_t i = 0; fits && i < dims.size(); ++i) fits = checked_add(chunk.corner[i], chunk.dims[i]) <= dims[i];
  if (!fits) {
    fail(errc::corrupt_file, "the chunk {} at {} lies outside the shape {}", shape_text(chunk.dims),
         shape_text(chunk.corner), shape_text(dims));
  }
}

/// `chunks` are sorted by corner.
void require_exact_cover(shape const& dims, std::vector<tensor_box> const& chunks) {
  std::uint64_t covered = 0;
  for (auto chunk = chunks.begin(); chunk != chunks.end(); ++chunk) {
    covered += element_count(chunk->dims);
    for (auto later = chunk + 1;
         later != chunks.end() && (dims.empty() || later->corner[0] < chunk->corner[0] + chunk->dims[0]); ++later) {
      if (overlap(*chunk, *later)) {
        fail(errc::corrupt_file, "the chunks at {} and {} overlap", shape_text(chunk->corner),
             shape_text(later->corner));
      }
    }
  }
  if (covered != element_count(dims)) {
    fail(errc::corrupt_file, "its chunks leave a gap: they hold {} of {}; a rank's part is missing",
         with_commas(covered), counted(element_count(dims), "value"));
  }
}

/// Reads a chunk front to back. A chunk of a few columns is asked for in short runs, which it serves from larger reads.
class chunk_reader {
 public:
  chunk_reader(std::unique_ptr<reader> input, std::uint64_t bytes, std::uint64_t buffer_bytes)
      : input_{std::move(input)}, unread_{bytes}, buffer_bytes_{buffer_bytes} {}

  [[nodiscard]] bool is_at_end() const { return unread_ == 0 && held_.empty(); }

  void read(byte_span out) {
    while (!out.empty()) {
      if (held_.empty() && 2 * out.size() > buffer_bytes_) {
        unread_ -= out.size();
        return input_->read(out);
      }
      if (held_.empty()) {
        buffer_.resize(std::min(buffer_bytes_, unread_));
        input_->read(buffer_);
        unread_ -= buffer_.size();
        held_ = buffer_;
      }
      std::size_t const bytes = std::min(out.size(), held_.size());
      std::memcpy(out.data(), held_.data(), bytes);
      out = out.subspan(bytes);
      held_ = held_.subspan(bytes);
    }
  }

 private:
  std::unique_ptr<reader> input_;
  std::uint64_t unread_, buffer_bytes_;
  std::vector<std::byte> buffer_;
  byte_view held_;
};

view_recipe recipe_of_chunks(shape const& dims, std::uint32_t element_bytes, std::vector<tensor_box> const& chunks) {
  view_recipe recipe{formatted("assembled {} {}", element_bytes, shape_text(dims)), {}};
  std::uint64_t const row = element_count(dims) / dims[0] * element_bytes;
  for (auto const& [corner, own, where] : chunks) {
    recipe.settings += shape_text(corner) + shape_text(own);
    std::uint64_t const bytes = element_count(own) * element_bytes;
    recipe.inputs.push_back({where, bytes, row, bytes / own[0], corner[0] * row});
  }
  return recipe;
}

class assembled_source final : public view_source {
 public:
  assembled_source(shape dims, std::uint32_t element_bytes, std::vector<tensor_box> chunks)
      : view_source{recipe_of_chunks(dims, element_bytes, chunks)},
        dims_{std::move(dims)},
        element_bytes_{element_bytes},
        chunks_{std::move(chunks)},
        adjoining_runs_(chunks_.size() + 1) {
    for (std::size_t i = 1; i < chunks_.size(); ++i) {
      if (adjoins(chunks_[i - 1], chunks_[i])) adjoining_runs_[i] = chunks_[i].dims.back() * element_bytes_;
    }
  }

  [[nodiscard]] std::string origin() const override { return parent_of(view_source::origin()); }

  [[nodiscard]] std::unique_ptr<reader> open(std::uint64_t offset, std::uint64_t wanted) const override {
    constexpr std::uint64_t all_buffers = 4 << 20;
    std::uint64_t const share = std::min<std::uint64_t>(std::min(wanted, all_buffers) / chunks_.size(), 64 << 10);
    cursor start{.buffer_bytes = share - share % element_bytes_};
    start.readers.resize(chunks_.size());
    return read_from(offset, [this, state = std::move(start)](std::uint64_t at, byte_span out) mutable {
      while (!out.empty()) {
        std::size_t const bytes = read_run(state, at, out);
        at += bytes;
        out = out.subspan(bytes);
      }
    });
  }

 private:
  /// Row-major order visits each chunk's elements in the chunk's own order, so one reader for each will do.
  struct cursor {
    std::uint64_t buffer_bytes;
    std::size_t chunk = 0;
    std::vector<std::unique_ptr<chunk_reader>> readers{};
    shape index{};
  };

  [[nodiscard]] bool holds(tensor_box const& chunk, shape const& index) const {
    for (std::size_t i = 0; i < dims_.size(); ++i) {
      if (index[i] < chunk.corner[i] || index[i] >= chunk.corner[i] + chunk.dims[i]) return false;
    }
    return true;
  }

  /// Reads as much as lies in one chunk without a break, and returns how many bytes that was.
  std::size_t read_run(cursor& state, std::uint64_t offset, byte_span out) const {
    state.index.resize(dims_.size());
    std::uint64_t rest = offset / element_bytes_;
    for (std::size_t i = dims_.size(); i-- > 0; rest /= dims_[i]) state.index[i] = rest % dims_[i];
    while (!holds(chunks_[state.chunk], state.index)) state.chunk = (state.chunk + 1) % chunks_.size();
    tensor_box const& chunk = chunks_[state.chunk];

    std::uint64_t position = 0;
    std::uint64_t step = element_bytes_;
    std::uint64_t run = 0;
    for (std::size_t i = dims_.size(); i-- > 0;) {
      position += (state.index[i] - chunk.corner[i]) * step;
      step *= chunk.dims[i];
      if (run == 0 && (i == 0 || chunk.dims[i] != dims_[i])) run = step - position;
    }
    std::unique_ptr<chunk_reader>& input = state.readers[state.chunk];
    if (!input)
      input = std::make_unique<chunk_reader>(chunk.where.open(position, step - position), step - position,
                                             state.buffer_bytes);
    std::size_t const bytes = std::min<std::uint64_t>(run, out.size());
    input->read(out.first(bytes));
    if (input->is_at_end()) input.reset();
    return bytes + read_rest_of_row(state, out.subspan(bytes));
  }

  /// Goes on through the chunks to the right that are already open, which need no search.
  std::size_t read_rest_of_row(cursor& state, byte_span out) const {
    std::size_t done = 0;
    for (;;) {
      std::uint64_t const run = adjoining_runs_[state.chunk + 1];
      if (run == 0 || run > out.size() - done || !state.readers[state.chunk + 1]) return done;
      std::unique_ptr<chunk_reader>& input = state.readers[++state.chunk];
      input->read(out.subspan(done, run));
      done += run;
      if (input->is_at_end()) input.reset();
    }
  }

  shape dims_;
  std::uint32_t element_bytes_;
  std::vector<tensor_box> chunks_;
  /// The bytes in a row of each chunk that adjoins the one before it, else 0.
  std::vector<std::uint64_t> adjoining_runs_;
};

}  // namespace

location assembled(shape const& dims, std::uint32_t element_bytes, std::vector<tensor_box> chunks) {
  std::erase_if(chunks, [](tensor_box const& chunk) { return element_count(chunk.dims) == 0; });
  for (tensor_box const& chunk : chunks) require_within(dims, chunk);
  std::ranges::sort(chunks, [](tensor_box const& a, tensor_box const& b) { return a.corner < b.corner; });
  require_exact_cover(dims, chunks);
  if (chunks.size() <= 1) return chunks.empty() ? in_memory({}) : chunks[0].where;
  return {std::make_shared<assembled_source>(dims, element_bytes, std::move(chunks))};
}

}  // namespace gpudiff
