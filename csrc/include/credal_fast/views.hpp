// Views of memory that the caller owns.
#pragma once

#include <cstdint>
#include <cstring>
#include <memory>
#include <type_traits>
#include <utility>
#include <vector>

namespace credal_fast {

using Index = std::int64_t;

// The last four are the narrow types. The CPU engine reads samples of them in place, and gives the bits that it gives
// for the same values in float32. Outputs and the CUDA engine take float32 and float64 only.
enum class ScalarType { float32, float64, float16, bfloat16, int8, uint8 };

constexpr bool is_narrow(ScalarType type) { return type != ScalarType::float32 && type != ScalarType::float64; }

// In bytes.
constexpr Index size_of(ScalarType type) {
  if (!is_narrow(type)) return type == ScalarType::float32 ? 4 : 8;
  return type == ScalarType::float16 || type == ScalarType::bfloat16 ? 2 : 1;
}

namespace detail {

inline float narrow_value(const void* at, ScalarType type) {
  if (type == ScalarType::int8) return *static_cast<const std::int8_t*>(at);
  if (type == ScalarType::uint8) return *static_cast<const std::uint8_t*>(at);
  std::uint16_t half;
  std::memcpy(&half, at, sizeof half);
  std::uint32_t bits = std::uint32_t{half} << 16;  // bfloat16 is the upper half of a float32
  if (type == ScalarType::float16) {
    const std::uint32_t sign = bits & 0x80000000u, exponent = half >> 10 & 31u, fraction = half & 1023u;
    if (exponent == 0) return static_cast<float>(fraction) / (sign ? -16777216.0f : 16777216.0f);
    bits = sign | (exponent == 31 ? 255 : exponent + 127 - 15) << 23 | fraction << 13;
  }
  float value;
  std::memcpy(&value, &bits, sizeof value);
  return value;
}

}  // namespace detail

// A matrix of numbers. Strides count elements and may be negative. A sample has one row per observation.
template <bool Mutable>
class BasicMatrixView {
  template <class T>
  using Pointer = std::conditional_t<Mutable, T*, const T*>;

 public:
  // Row-major and contiguous.
  BasicMatrixView(Pointer<float> data, Index rows, Index cols) : BasicMatrixView(data, rows, cols, cols, 1) {}
  BasicMatrixView(Pointer<double> data, Index rows, Index cols) : BasicMatrixView(data, rows, cols, cols, 1) {}

  BasicMatrixView(Pointer<float> data, Index rows, Index cols, Index row_stride, Index col_stride)
      : BasicMatrixView(data, ScalarType::float32, rows, cols, row_stride, col_stride) {}
  BasicMatrixView(Pointer<double> data, Index rows, Index cols, Index row_stride, Index col_stride)
      : BasicMatrixView(data, ScalarType::float64, rows, cols, row_stride, col_stride) {}
  BasicMatrixView(Pointer<void> data, ScalarType type, Index rows, Index cols, Index row_stride, Index col_stride)
      : data_(data), type_(type), rows_(rows), cols_(cols), row_stride_(row_stride), col_stride_(col_stride) {}

  Pointer<void> data() const { return data_; }
  ScalarType type() const { return type_; }
  Index rows() const { return rows_; }
  Index cols() const { return cols_; }
  Index row_stride() const { return row_stride_; }
  Index col_stride() const { return col_stride_; }

  // Neither of these checks its range.
  double operator()(Index row, Index col) const {
    const Index offset = row * row_stride_ + col * col_stride_;
    if (type_ == ScalarType::float32) return static_cast<const float*>(data_)[offset];
    if (type_ == ScalarType::float64) return static_cast<const double*>(data_)[offset];
    return detail::narrow_value(static_cast<const char*>(data_) + offset * size_of(type_), type_);
  }
  BasicMatrixView row_range(Index first, Index count) const {
    const Index bytes = first * row_stride_ * size_of(type_);
    return {static_cast<Pointer<char>>(data_) + bytes, type_, count, cols_, row_stride_, col_stride_};
  }

 private:
  Pointer<void> data_;
  ScalarType type_;
  Index rows_, cols_, row_stride_, col_stride_;
};

using MatrixView = BasicMatrixView<false>;
using MutableMatrixView = BasicMatrixView<true>;

// A contiguous, read-only vector. An empty one stands for an absent argument. A view of a temporary vector would
// dangle, so a Span keeps that alive instead.
template <class T>
class Span {
 public:
  Span() = default;
  Span(const T* data, Index size) : data_(data), size_(size) {}
  Span(const std::vector<T>& values) : data_(values.data()), size_(static_cast<Index>(values.size())) {}
  Span(std::vector<T>&& values) : kept_(std::make_shared<const std::vector<T>>(std::move(values))) {
    data_ = kept_->data();
    size_ = static_cast<Index>(kept_->size());
  }
  Span(const std::vector<T>&& values) : Span(std::vector<T>(values)) {}

  const T* data() const { return data_; }
  Index size() const { return size_; }
  bool empty() const { return size_ == 0; }
  const T& operator[](Index i) const { return data_[i]; }

 private:
  const T* data_ = nullptr;
  Index size_ = 0;
  std::shared_ptr<const std::vector<T>> kept_;
};

}  // namespace credal_fast
