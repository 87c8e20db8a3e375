// Runs kernels.cu on the CPU, one thread after another, for the tests in emulator.rs.

#include <cmath>
#include <cstring>
#include <type_traits>
#include <utility>

#define __device__
#define __global__

static thread_local struct {
  unsigned x;
} blockIdx, blockDim, threadIdx;

template <class To, class From> static To same_bits(From from) {
  static_assert(sizeof(To) == sizeof(From), "a kernel's parameters are eight bytes wide");
  To to;
  std::memcpy(&to, &from, sizeof to);
  return to;
}

[[maybe_unused]] static float __uint_as_float(unsigned bits) { return same_bits<float>(bits); }
[[maybe_unused]] static unsigned __float_as_uint(float value) { return same_bits<unsigned>(value); }

#include "kernels.cu"

struct Launch {
  const char *kernel;
  const Word *words;
  // For each word, what the caller takes it to be: p for a pointer, f for a float, i for an integer.
  const char *kinds;
  unsigned blocks, block_size;
};

template <class... Parameters, std::size_t... Index>
static bool run(void (*kernel)(Parameters...), const Launch &launch, std::index_sequence<Index...>) {
  const char kinds[] = {(std::is_pointer_v<Parameters> ? 'p' : std::is_same_v<Parameters, double> ? 'f' : 'i')..., 0};
  if (std::strcmp(kinds, launch.kinds) != 0) return false;
  blockDim.x = launch.block_size;
  // Backward, so that no kernel can pass by relying on the usual order.
  for (blockIdx.x = launch.blocks; blockIdx.x-- > 0;)
    for (threadIdx.x = blockDim.x; threadIdx.x-- > 0;) kernel(same_bits<Parameters>(launch.words[Index])...);
  return true;
}

template <class... Parameters> static bool run(void (*kernel)(Parameters...), const Launch &launch) {
  return run(kernel, launch, std::index_sequence_for<Parameters...>());
}

// False if there is no such kernel, or it has other parameters.
extern "C" __attribute__((visibility("default"))) bool emulate(const Launch *launch) {
#define KERNEL(name) \
  if (std::strcmp(launch->kernel, #name) == 0) return run(name, *launch);
  KERNEL(copy_rows)
  KERNEL(activate)
  KERNEL(activate_backward)
  KERNEL(norm_sums)
  KERNEL(norm_means)
  KERNEL(normalize)
  KERNEL(normalize_backward)
  KERNEL(sum_rows)
  KERNEL(pool)
  KERNEL(pool_backward)
  KERNEL(sgd)
  return false;
}
