// Runs kernels.cu on the CPU, one block after another, for the tests in emulator.rs.

#include <cmath>
#include <cstring>
#include <functional>
#include <type_traits>
#include <ucontext.h>
#include <utility>
#include <vector>

#define __device__
#define __global__
#define __shared__ static thread_local

static thread_local struct {
  unsigned x;
} blockIdx, threadIdx;

// A block's threads take turns, each until a barrier or its end.
struct Thread {
  ucontext_t context;
  bool ended;
  char stack[1 << 15];
};
static thread_local std::vector<Thread> threads;
static thread_local ucontext_t scheduler;
static thread_local std::function<void()> body;

static void __syncthreads() { swapcontext(&threads[threadIdx.x].context, &scheduler); }

static void run_thread() {
  body();
  threads[threadIdx.x].ended = true;
}

static void start(Thread &thread) {
  getcontext(&thread.context);
  thread.context.uc_stack = {thread.stack, 0, sizeof thread.stack};
  thread.context.uc_link = &scheduler;
  thread.ended = false;
  makecontext(&thread.context, run_thread, 0);
}

static void run_block() {
  for (Thread &thread : threads) start(thread);
  // Backward, so that no kernel can pass by relying on the usual order.
  for (bool waiting = true; std::exchange(waiting, false);)
    for (threadIdx.x = threads.size(); threadIdx.x-- > 0;) {
      if (!threads[threadIdx.x].ended) swapcontext(&scheduler, &threads[threadIdx.x].context);
      waiting |= !threads[threadIdx.x].ended;
    }
}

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
  threads.resize(launch.block_size);
  body = [&] { kernel(same_bits<Parameters>(launch.words[Index])...); };
  for (blockIdx.x = launch.blocks; blockIdx.x-- > 0;) run_block();
  return true;
}

template <class... Parameters> static bool run(void (*kernel)(Parameters...), const Launch &launch) {
  return run(kernel, launch, std::index_sequence_for<Parameters...>());
}

// False if there is no such kernel, or it has other parameters.
extern "C" __attribute__((visibility("default"))) bool emulate(const Launch *launch) {
#define KERNEL(name) \
  if (std::strcmp(launch->kernel, #name) == 0) return run(name, *launch);
  KERNEL(pack_rows)
  KERNEL(unpack_rows)
  KERNEL(copy_channels)
  KERNEL(fixed_table)
  KERNEL(activate)
  KERNEL(activate_backward)
  KERNEL(norm_sums)
  KERNEL(norm_table)
  KERNEL(norm_sums_backward)
  KERNEL(norm_table_backward)
  KERNEL(norm_backward)
  KERNEL(pool)
  KERNEL(pool_backward)
  KERNEL(sgd)
  return false;
}
