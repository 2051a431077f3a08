#pragma once

#include "engine/measures/sketch.hpp"
#include "models/pairing.hpp"

// Pairs tensors by what they hold. It only proposes: the caller compares each pair exactly.
namespace gpudiff::content {

/// Pairs what `pair_models` left over. It reads, once, those whose shape the other side has too.
void pair_by_content(engine& runner, pairing& result);

/// An unpaired tensor whose shape the other side has too.
struct candidate {
  tensor const* stored;
  /// In torch's order of a kernel's axes, if the other side has only that.
  tensor view;
  /// Without dimensions of size 1, and the same for a transpose.
  shape form;
  /// It has a pair already, and is tied to a head that its side lacks.
  bool is_shared = false;
  sketch found{};
  bool is_paired = false;
};

struct match {
  candidate* a;
  candidate* b;
  bool is_transposed;
  /// Its own values alone do not prove it.
  bool is_inferred;
};

shape form_of(shape const& dims);

/// For a tensor that was sketched before, and must outlive the result. Both sides need the same `most_buckets`.
candidate candidate_of(tensor const& entry, sketch found, std::size_t most_buckets);

/// The pairs among sketched candidates. It reads nothing.
std::vector<match> match_candidates(std::vector<candidate>& a, std::vector<candidate>& b,
                                    std::span<tensor_pair const> by_name);

/// Adds the tensors that cannot be told apart, where their layers are paired and leave no choice that would matter.
void follow_layers(std::span<candidate> a, std::span<candidate> b, std::span<tensor_pair const> by_name,
                   std::vector<match>& matches);

/// For each pair whose names show it to cross layers or roles, the name in A and what it crosses.
std::vector<std::pair<std::string, std::string>> crossings_in(std::span<match const> matches);

/// The changes of name that the pairs amount to, the commonest first.
std::vector<implied_rename> renames_in(std::span<match const> matches);

}  // namespace gpudiff::content
