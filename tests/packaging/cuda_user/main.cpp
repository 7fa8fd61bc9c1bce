// Links the whole CUDA engine with the host's compiler alone, and catches its error where no device is visible.
#include <credal_fast/cuda.hpp>
#include <iostream>

namespace cf = credal_fast;

int main() {
  const float values[] = {0, 1, 2};
  const cf::MatrixView x(values, 3, 1);
  try {
    std::cout << cf::cuda::mmd2(x, x, cf::Kernel::gaussian(1));
  } catch (const cf::cuda::Error& error) {
    std::cout << "refused " << error.what();
  }
}
