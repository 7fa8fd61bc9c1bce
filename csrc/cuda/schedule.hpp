// Which block takes which tiles. It depends on the sizes alone, never on the device, and so does the order of every
// sum.
//
// A line is one row of tiles in one batch. A strip is a run of a line's tiles, and is the work of one block.
#pragma once

#include <algorithm>

#include "cuda/pack.hpp"

namespace credal_fast::cuda {

// Neighbouring blocks take this many lines, so that the packed rows in use at one time fit the L2 cache.
constexpr int kLinesTogether = 16;

// Pairs of rows times features. The emulator builds with less, so that small tests take several launches.
#ifndef CF_LOG2_STEPS_PER_LAUNCH
#define CF_LOG2_STEPS_PER_LAUNCH 39
#endif
constexpr Index kStepsPerLaunch = Index{1} << CF_LOG2_STEPS_PER_LAUNCH;

struct Schedule {
  Index lines, lines_per_launch, strips_per_line, tiles_per_strip;

  // A launch is kept short enough for progress and Ctrl-C, and its partial results within `kScratchBytes`.
  static Schedule of(const Operands& operands, int tile, Index width, Index bytes_per_strip) {
    constexpr Index kEnoughStrips = 4096, kLongestStrip = 32, kMostStripsPerLine = 1024;
    constexpr Index kScratchBytes = Index{1} << 27;
    constexpr Index kProfileSteps = 8;  // a profile and a reduction cost about as much as this many features
    const Index lines = operands.batches * operands.x.count, across = operands.y.count;
    // Two tiles at least, so that the copies for one overlap the arithmetic of another.
    const Index length = std::max(std::clamp<Index>(lines * across / kEnoughStrips, 2, kLongestStrip),
                                  ceil_div(across, kMostStripsPerLine));
    const Index strips = ceil_div(across, length);
    const Index by_time = kStepsPerLaunch / (across * tile * tile) / (width + kProfileSteps);
    const Index by_memory = kScratchBytes / (strips * std::max<Index>(bytes_per_strip, 16));
    return {lines, std::clamp<Index>(std::min(by_time, by_memory), 1, lines), strips, length};
  }

  Index strips_per_launch() const { return lines_per_launch * strips_per_line; }
};

}  // namespace credal_fast::cuda
