// For clang-tidy alone: clang rejects the inline PTX of CUB's real header when it reads it as host code.
#pragma once

namespace cub {

template <typename Value, int Threads>
struct BlockReduce {
  struct TempStorage {};
  explicit BlockReduce(TempStorage& scratch);

  template <typename Merge>
  Value Reduce(Value mine, Merge merge) {
    return merge(mine, mine);
  }
};

}  // namespace cub
