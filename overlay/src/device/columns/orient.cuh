// The exact orientation of three points, and bounding boxes. `exact.rs` and `rect.rs` are the
// twins.
#pragma once
#include "launch.cuh"

struct alignas(16) Point {
  double x, y;
};

struct Rect {
  double west, south, east, north;
};

// The numbering is that of `PathKind`.
enum PathKind : u8 { POINTS, LINE, SHELL, HOLE };

__device__ inline bool operator==(Point a, Point b) { return a.x == b.x && a.y == b.y; }

__device__ inline Rect rect_around(Point a, Point b) {
  return {smaller(a.x, b.x), smaller(a.y, b.y), larger(a.x, b.x), larger(a.y, b.y)};
}

__device__ inline bool intersects(Rect a, Rect b) {
  return a.west <= b.east && b.west <= a.east && a.south <= b.north && b.south <= a.north;
}

__device__ inline bool holds(Rect rect, Point point) {
  return intersects(rect, {point.x, point.y, point.x, point.y});
}

__device__ inline i32 sign_of(double value) { return i32(value > 0) - i32(value < 0); }

// Whether products of such coordinates, and their rounding errors, neither overflow nor underflow.
__device__ inline bool is_moderate(Point point) {
  const auto suits = [](double size) { return size == 0 || (size > 1e-100 && size < 1e100); };
  return suits(fabs(point.x)) && suits(fabs(point.y));
}

// Adds the determinant's six products and their rounding errors into an expansion: doubles that do
// not overlap, and whose sum is exact (Shewchuk, 1997). The largest has the sign of the sum.
__device__ inline i32 exact_side(Point a, Point b, Point c) {
  const double factors[6][2] = {{a.x, b.y},  {-a.x, c.y}, {b.x, c.y},
                                {-b.x, a.y}, {c.x, a.y},  {-c.x, b.y}};
  double parts[12];
  for (u32 term = 0; term < 12; ++term) {
    const double product = factors[term / 2][0] * factors[term / 2][1];
    double carry =
        term % 2 == 0 ? product : fma(factors[term / 2][0], factors[term / 2][1], -product);
    for (u32 part = 0; part < term; ++part) {
      const double sum = carry + parts[part];
      const double added = sum - carry;
      parts[part] = (carry - (sum - added)) + (parts[part] - added);
      carry = sum;
    }
    parts[term] = carry;
  }
  i32 sign = 0;
  for (const double part : parts) sign = part == 0 ? sign : sign_of(part);
  return sign;
}

// 1 if `c` is left of the line from `a` to `b`, -1 if it is right of it, and 0 if it is on it. Sets
// `is_unsettled` if the coordinates are too extreme to tell.
__device__ inline i32 side(Point a, Point b, Point c, bool &is_unsettled) {
  const double left = (b.x - a.x) * (c.y - a.y);
  const double right = (b.y - a.y) * (c.x - a.x);
  const double plain = left - right;
  if (fabs(plain) > 0x1p-51 * (fabs(left) + fabs(right)) + 1e-290) return sign_of(plain);
  if (c == a || c == b || a == b) return 0;
  if (!is_moderate(a) || !is_moderate(b) || !is_moderate(c)) is_unsettled = true;
  return exact_side(a, b, c);
}
