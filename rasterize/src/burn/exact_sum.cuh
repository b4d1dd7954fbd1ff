// Sums of floats as wide fixed-point numbers, rounded once at the end. `exact_sum.rs` is the twin.
#pragma once
#include "buffer.cuh"

constexpr i32 LIMB_BITS = 32;
constexpr u64 LIMB_MASK = 0xffffffffULL;

// One pixel's limbs lie `stride` apart, so that neighbouring pixels' lie together.
__device__ inline void add_exactly(u64 *limbs, u32 stride, i32 lowest_power, double value) {
  const u64 bits = u64(__double_as_longlong(value));
  const i32 biased = i32(bits >> 52) & 0x7ff;
  const i32 shift = larger(biased, 1) - 1075 - lowest_power;
  const u64 mantissa = bits << 12 >> 12 | u64(biased != 0) << 52;
  const u64 digits = mantissa >> smaller(larger(-shift, 0), 63);
  const u32 first = larger(shift, 0) / LIMB_BITS;
  const u32 within = larger(shift, 0) % LIMB_BITS;
  const u64 upper = digits >> (LIMB_BITS - within);
  const u64 pieces[3] = {digits << within & LIMB_MASK, upper & LIMB_MASK, upper >> LIMB_BITS};
  for (u32 index = 0; index < 3; ++index) {
    if (pieces[index] != 0)
      atomicAdd(limbs + u64(first + index) * stride, value < 0 ? 0 - pieces[index] : pieces[index]);
  }
}

__device__ inline double round_sum(const u64 *limbs, u32 stride, u32 count, i32 lowest_power) {
  i64 carry = 0;
  for (u32 index = 0; index < count; ++index)
    carry = (i64(limbs[u64(index) * stride]) + carry) >> LIMB_BITS;
  const i64 sign = carry < 0 ? -1 : 1;
  struct Digits {
    u64 high, middle, low;
    bool below;
    i32 index;
  };
  Digits recent = {};
  Digits highest = {};
  carry = 0;
  for (u32 index = 0; index <= count; ++index) {
    const i64 total = (index < count ? sign * i64(limbs[u64(index) * stride]) : 0) + carry;
    carry = total >> LIMB_BITS;
    recent = {u64(total) & LIMB_MASK, recent.high, recent.middle, recent.below || recent.low != 0,
              i32(index)};
    if (recent.high != 0) highest = recent;
  }
  if (highest.high == 0) return 0.0;
  const i32 spare = __clz(int(highest.high));
  const u64 low = highest.low << spare;
  const u64 kept = (highest.high << 32 | highest.middle) << spare | low >> 32;
  const double rounded = double(kept | u64(highest.below || u32(low) != 0));
  const i32 power = lowest_power + LIMB_BITS * (highest.index - 1) - spare;
  const auto two_to = [](i32 power) { return from_low_bytes<double>(u64(power + 1023) << 52); };
  return double(sign) * rounded * two_to(power / 2) * two_to(power - power / 2);
}
