// What CUDA gives a kernel, in plain C++. Each thread of a block is a fiber, which runs until it
// must wait for its CUDA warp or its block.
#pragma once
#include <algorithm>
#include <cmath>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <memory>

#define __global__
#define __device__
#define __launch_bounds__(...)
#define __shared__ static thread_local

struct uint4 {
  unsigned x, y, z, w;
} __attribute__((aligned(16)));

namespace emulator {

struct Index {
  unsigned x, y;
};

using Kernel = void (*)(uint64_t, uint64_t, uint64_t, uint64_t, uint64_t, uint64_t);
enum class State { READY, AT_WARP, AT_BLOCK, DONE };

constexpr unsigned MAX_THREADS = 1024;
constexpr size_t STACK_WORDS = 4096 + 8;

struct Block {
  Index thread, block, block_size, grid_size;
  Kernel kernel;
  const uint64_t *arguments;
  void *scheduler;
  void *stack_tops[MAX_THREADS];
  State states[MAX_THREADS];
  // What each thread passes to a barrier, and what all had passed when it was released.
  uint64_t offered[MAX_THREADS];
  uint64_t agreed[MAX_THREADS];
  bool any_offered;
  // Which lanes of the running CUDA warp offered anything but zero.
  unsigned votes;
  alignas(16) void *stacks[MAX_THREADS][STACK_WORDS];
};

inline thread_local Block *block;

// Saves the callee-saved registers and the stack pointer in `from`, and resumes `to`.
extern "C" void emulator_switch(void **from, void *to);
asm(".text\n.hidden emulator_switch\nemulator_switch:\n"
    "push %rbp; push %rbx; push %r12; push %r13; push %r14; push %r15\n"
    "mov %rsp, (%rdi); mov %rsi, %rsp\n"
    "pop %r15; pop %r14; pop %r13; pop %r12; pop %rbx; pop %rbp; ret\n");

inline void pause(State state, uint64_t offer) {
  const unsigned self = block->thread.x;
  block->states[self] = state;
  block->offered[self] = offer;
  emulator_switch(&block->stack_tops[self], block->scheduler);
}

inline void run_thread() {
  const uint64_t *a = block->arguments;
  block->kernel(a[0], a[1], a[2], a[3], a[4], a[5]);
  pause(State::DONE, 0);
}

// Runs a CUDA warp until each of its threads has ended or waits for the block.
inline void run_warp(unsigned first) {
  State *states = block->states + first;
  for (;;) {
    for (unsigned lane = 0; lane < 32; ++lane) {
      block->thread = {first + lane, 0};
      if (states[lane] == State::READY)
        emulator_switch(&block->scheduler, block->stack_tops[first + lane]);
    }
    const auto waiting = std::count(states, states + 32, State::AT_WARP);
    if (waiting == 0) return;
    if (waiting != 32) {
      fputs("emulator: only some lanes of a warp reached a warp-wide call\n", stderr);
      abort();
    }
    std::copy_n(block->offered + first, 32, block->agreed + first);
    block->votes = 0;
    for (unsigned lane = 0; lane < 32; ++lane)
      block->votes |= unsigned(block->agreed[first + lane] != 0) << lane;
    std::fill_n(states, 32, State::READY);
  }
}

inline void run_block() {
  const unsigned threads = block->block_size.x;
  for (unsigned thread = 0; thread < threads; ++thread) {
    void **top = block->stacks[thread] + STACK_WORDS - 8;
    top[6] = reinterpret_cast<void *>(run_thread);
    block->stack_tops[thread] = static_cast<void *>(top);
    block->states[thread] = State::READY;
  }
  do {
    for (unsigned first = 0; first < threads; first += 32) run_warp(first);
    block->any_offered = std::any_of(block->offered, block->offered + threads,
                                     [](uint64_t offer) { return offer != 0; });
    std::replace(block->states, block->states + threads, State::AT_BLOCK, State::READY);
  } while (std::count(block->states, block->states + threads, State::READY) > 0);
}

// The value that another lane passed, or the caller's own if there is no such lane.
template <typename T> T exchange(T value, unsigned lane) {
  static_assert(sizeof(T) <= sizeof(uint64_t));
  uint64_t bits = 0;
  memcpy(&bits, &value, sizeof(T));
  pause(State::AT_WARP, bits);
  if (lane < 32) memcpy(&value, &block->agreed[block->thread.x / 32 * 32 + lane], sizeof(T));
  return value;
}

} // namespace emulator

extern "C" void emulator_launch(emulator::Kernel kernel, emulator::Index grid, unsigned threads,
                                const uint64_t *arguments) {
  using emulator::block;
  static thread_local const std::unique_ptr<emulator::Block> thread_block(new emulator::Block);
  block = thread_block.get();
  block->kernel = kernel;
  block->arguments = arguments;
  block->block_size = {threads, 1};
  block->grid_size = grid;
  for (unsigned index = 0; index < grid.x * grid.y; ++index) {
    block->block = {index % grid.x, index / grid.x};
    emulator::run_block();
  }
}

#define threadIdx emulator::block->thread
#define blockIdx emulator::block->block
#define blockDim emulator::block->block_size
#define gridDim emulator::block->grid_size

inline int __syncthreads_or(bool condition) {
  emulator::pause(emulator::State::AT_BLOCK, condition ? 1 : 0);
  return emulator::block->any_offered ? 1 : 0;
}
inline void __syncthreads() { __syncthreads_or(false); }
inline void __syncwarp() { emulator::exchange(0, 0); }
template <typename T> T __shfl_sync(unsigned, T value, unsigned lane) {
  return emulator::exchange(value, lane);
}
template <typename T> T __shfl_up_sync(unsigned, T value, unsigned by) {
  return emulator::exchange(value, threadIdx.x % 32 - by);
}
template <typename T> T __shfl_down_sync(unsigned, T value, unsigned by) {
  return emulator::exchange(value, threadIdx.x % 32 + by);
}
inline unsigned __ballot_sync(unsigned, bool vote) {
  emulator::exchange(vote, 0);
  return emulator::block->votes;
}
inline unsigned __match_any_sync(unsigned, unsigned value) {
  emulator::exchange(value, 0);
  unsigned peers = 0;
  for (unsigned lane = 0; lane < 32; ++lane)
    peers |= unsigned(emulator::block->agreed[threadIdx.x / 32 * 32 + lane] == value) << lane;
  return peers;
}

// One launch runs on one host thread, and a fiber is never interrupted.
template <typename T, typename Update> T update(T *address, Update with) {
  const T old = *address;
  *address = with(old);
  return old;
}
template <typename T> T atomicAdd(T *address, typename std::common_type<T>::type value) {
  return update(address, [=](T old) { return T(static_cast<unsigned long long>(old) + value); });
}
template <typename T> T atomicMax(T *address, typename std::common_type<T>::type value) {
  return update(address, [=](T old) { return std::max(old, value); });
}
inline unsigned atomicMin(unsigned *address, unsigned value) {
  return update(address, [=](unsigned old) { return std::min(old, value); });
}
inline unsigned atomicExch(unsigned *address, unsigned value) {
  return update(address, [=](unsigned) { return value; });
}
inline unsigned atomicCAS(unsigned *address, unsigned expected, unsigned value) {
  return update(address, [=](unsigned old) { return old == expected ? value : old; });
}
inline unsigned atomicOr(unsigned *address, unsigned value) {
  return update(address, [=](unsigned old) { return old | value; });
}
inline unsigned atomicXor(unsigned *address, unsigned value) {
  return update(address, [=](unsigned old) { return old ^ value; });
}

template <typename T> T __ldg(const T *from) { return *from; }
inline unsigned __funnelshift_r(unsigned low, unsigned high, unsigned by) {
  return unsigned((uint64_t(high) << 32 | low) >> by % 32);
}
inline int __popc(unsigned value) { return __builtin_popcount(value); }
inline int __ffs(int value) { return __builtin_ffs(value); }
inline int __clz(int value) { return value == 0 ? 32 : __builtin_clz(value); }
inline int __ffsll(long long value) { return __builtin_ffsll(value); }
inline unsigned __brev(unsigned value) {
  value = (value & 0x55555555) << 1 | (value >> 1 & 0x55555555);
  value = (value & 0x33333333) << 2 | (value >> 2 & 0x33333333);
  return __builtin_bswap32((value & 0x0f0f0f0f) << 4 | (value >> 4 & 0x0f0f0f0f));
}
inline unsigned __byte_perm(unsigned low, unsigned high, unsigned order) {
  unsigned result = 0;
  for (unsigned byte = 0; byte < 4; ++byte)
    result |= unsigned((uint64_t(high) << 32 | low) >> 8 * (order >> 4 * byte & 7) & 0xff)
              << 8 * byte;
  return result;
}
inline long long __double_as_longlong(double value) {
  long long bits;
  memcpy(&bits, &value, sizeof bits);
  return bits;
}
inline unsigned __float_as_uint(float value) {
  unsigned bits;
  memcpy(&bits, &value, sizeof bits);
  return bits;
}
inline float __uint_as_float(unsigned bits) {
  float value;
  memcpy(&value, &bits, sizeof value);
  return value;
}
