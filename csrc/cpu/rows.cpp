// Copies of rows. The narrow types end here: whatever reads the copies sees floats, so it gives the bits of float32.
#include "cpu/rows.hpp"

#include <cstring>

#include "cpu/isa.hpp"

namespace credal_fast::detail {
namespace {

// Shorter rows would not fill the widest vector, so they are joined into one row before they are widened.
constexpr Index kShortestWidened = 16;
constexpr int kRowsAtOnce = 128;

}  // namespace

template <class From, class To>
void Rows::gather(const std::vector<Index>& columns, Index first, int count, Index step, To* out) const {
  const Index width = width_of(columns), stride = matrix_.col_stride();
  const auto read = [](const From* at) {
    From value;
    std::memcpy(&value, at, sizeof value);  // the caller's 16-bit floats have a type of their own
    return static_cast<To>(value);
  };
  // Where columns are the contiguous direction, a few at a time keep the lines that neighbouring rows share in cache.
  const Index band = std::abs(stride) > std::abs(matrix_.row_stride()) ? 8 : width;
  for (Index begin = 0; begin < width; begin += band) {
    const Index end = std::min(width, begin + band);
    for (int i = 0; i < count; ++i) {
      const From* from = static_cast<const From*>(matrix_.data()) + offset(first + i * step);
      To* __restrict to = out + i * width;
      if (columns.empty()) {
        for (Index k = begin; k < end; ++k) to[k] = read(from + k * stride);
      } else {
        for (Index k = begin; k < end; ++k) to[k] = read(from + columns[k] * stride);
      }
    }
  }
}

template <class Bits>
void Rows::widen(const std::vector<Index>& columns, Index first, int count, Index step, float* out) const {
  const auto widen_rows = use_instruction_set().widen_rows;
  const Index width = width_of(columns);
  const bool contiguous = are_contiguous(columns);
  Buffer<Bits> joined;
  for (int done = 0; done < count; done += kRowsAtOnce) {
    const int size = std::min(kRowsAtOnce, count - done);
    const void* rows[kRowsAtOnce];
    for (int i = 0; i < size; ++i)
      rows[i] = static_cast<const Bits*>(matrix_.data()) + offset(first + (done + i) * step);
    if (order_ && contiguous) prefetch(rows, size, width * sizeof(Bits));
    if (contiguous && !order_ && step * step_ * matrix_.row_stride() == width) {
      widen_rows(matrix_.type(), rows, 1, size * width, out + done * width);
    } else if (contiguous && width >= kShortestWidened) {
      widen_rows(matrix_.type(), rows, size, width, out + done * width);
    } else {
      gather<Bits>(columns, first + done * step, size, step, joined.reserve(size * width));
      rows[0] = joined.data();
      widen_rows(matrix_.type(), rows, 1, size * width, out + done * width);
    }
  }
}

template <class T>
void Rows::copy(const std::vector<Index>& columns, Index first, int count, Index step, T* out) const {
  if (matrix_.type() == ScalarType::float32) return gather<float>(columns, first, count, step, out);
  if (matrix_.type() == ScalarType::float64) return gather<double>(columns, first, count, step, out);
  if constexpr (std::is_same_v<T, float>) {
    if (size_of(matrix_.type()) == 1) return widen<std::uint8_t>(columns, first, count, step, out);
    widen<std::uint16_t>(columns, first, count, step, out);
  } else {
    const Index size = count * width_of(columns);
    Buffer<float> floats;
    copy(columns, first, count, step, floats.reserve(size));
    std::copy_n(floats.data(), size, out);
  }
}

template void Rows::copy(const std::vector<Index>&, Index, int, Index, float*) const;
template void Rows::copy(const std::vector<Index>&, Index, int, Index, double*) const;

}  // namespace credal_fast::detail
