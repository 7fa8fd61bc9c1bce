#pragma once

#include <cstdint>
#include <memory>

#include "credal_fast/views.hpp"

namespace credal_fast::detail {

// Uninitialised scratch memory, aligned to a cache line, that grows and never shrinks.
template <class T>
class Buffer {
 public:
  // The contents are lost when it grows.
  T* reserve(Index count) {
    if (count > capacity_) {
      // Aligned by hand: the allocator's aligned blocks fragment its heap, and then fault in fresh pages on every call.
      storage_.reset(new T[count + kLine / sizeof(T)]);
      data_ = storage_.get() + (-reinterpret_cast<std::uintptr_t>(storage_.get())) % kLine / sizeof(T);
      capacity_ = count;
    }
    return data_;
  }

  T* data() const { return data_; }

 private:
  static constexpr std::size_t kLine = 64;
  std::unique_ptr<T[]> storage_;
  T* data_ = nullptr;
  Index capacity_ = 0;
};

inline Index ceil_div(Index value, Index divisor) { return (value + divisor - 1) / divisor; }
inline Index round_up(Index value, Index multiple) { return ceil_div(value, multiple) * multiple; }

}  // namespace credal_fast::detail
