// Exact predicates on grid points. Coordinates have 50 bits, or 51 when doubled.
#pragma once
#include "common.cuh"

using i128 = __int128;
using u128 = unsigned __int128;

// Rounding moves a crossing by half a step along each axis. A point this many steps from an edge
// stays on its side of it, here and in `i_overlay`, which snaps a little further.
constexpr i64 NEAR = 8;

struct alignas(16) Node {
  i64 x, y;
};

struct Edge {
  Node from, to;
};

__device__ inline bool operator==(Node a, Node b) { return a.x == b.x && a.y == b.y; }
__device__ inline bool operator<(Node a, Node b) { return a.x != b.x ? a.x < b.x : a.y < b.y; }
__device__ inline Node operator+(Node a, Node b) { return {a.x + b.x, a.y + b.y}; }
__device__ inline Node operator-(Node a, Node b) { return {a.x - b.x, a.y - b.y}; }

template <typename T> __device__ inline T magnitude(T value) { return value < 0 ? -value : value; }

__device__ inline Edge reversed(Edge edge) { return {edge.to, edge.from}; }
__device__ inline Edge upward(Edge edge) { return edge.from.y < edge.to.y ? edge : reversed(edge); }

__device__ inline i128 cross(Node a, Node b) { return i128(a.x) * b.y - i128(a.y) * b.x; }

// The orientation predicate: positive on the edge's left, and zero on its line.
__device__ inline i128 side(Edge edge, Node node) {
  return cross(edge.to - edge.from, node - edge.from);
}

__device__ inline bool are_opposite(i128 a, i128 b) { return (a < 0 && b > 0) || (a > 0 && b < 0); }

__device__ inline bool are_collinear(Edge a, Edge b) {
  return side(a, b.from) == 0 && side(a, b.to) == 0;
}

// Whether the edge passes just above height `y`, so that a ray there meets no vertex.
__device__ inline bool spans(Edge edge, i64 y) { return (edge.from.y <= y) != (edge.to.y <= y); }

__device__ inline bool boxes_meet(Edge a, Edge b, i64 margin) {
  return smaller(a.from.x, a.to.x) <= larger(b.from.x, b.to.x) + margin &&
         smaller(b.from.x, b.to.x) <= larger(a.from.x, a.to.x) + margin &&
         smaller(a.from.y, a.to.y) <= larger(b.from.y, b.to.y) + margin &&
         smaller(b.from.y, b.to.y) <= larger(a.from.y, a.to.y) + margin;
}

enum class Contact { APART, NEARLY, ON };

__device__ inline Contact contact(Edge edge, Node node) {
  if (!boxes_meet(edge, {node, node}, NEAR)) return Contact::APART;
  if (node == edge.from || node == edge.to) return Contact::ON;
  const Node step = edge.to - edge.from;
  const i128 offset = magnitude(side(edge, node));
  if (offset > NEAR * (magnitude(step.x) + magnitude(step.y))) return Contact::APART;
  return offset == 0 && boxes_meet(edge, {node, node}, 0) ? Contact::ON : Contact::NEARLY;
}

// A number that rises as a point moves along the edge.
__device__ inline i64 progress(Edge edge, Node node) {
  const Node step = edge.to - edge.from;
  if (magnitude(step.x) >= magnitude(step.y)) return step.x > 0 ? node.x : -node.x;
  return step.y > 0 ? node.y : -node.y;
}

__device__ inline double approximately(u128 value) {
  return double(u64(value >> 64)) * 0x1p64 + double(u64(value));
}

// `length * part / whole`, with halves rounded up so that the result does not depend on which
// edge, or which end of it, a crossing is measured from. Clears `is_exact` if it rounds.
__device__ inline i64 mul_div_round(i64 length, u128 part, u128 whole, bool &is_exact) {
  i64 result = i64(double(length) * (approximately(part) / approximately(whole)));
  // The estimate is off by less than two, so the products wrap but their difference is right.
  i128 rest = i128(u128(i128(length)) * part - u128(i128(result)) * whole);
  const i128 unit = i128(whole);
  for (u32 correction = 0; correction < 3; ++correction) {
    if (2 * rest >= unit) {
      ++result;
      rest -= unit;
    } else if (2 * rest < -unit) {
      --result;
      rest += unit;
    }
  }
  is_exact = is_exact && rest == 0;
  return result;
}

// The grid point nearest to where `edge` crosses `other`.
__device__ inline Node crossing(Edge edge, Edge other, bool &is_exact) {
  const u128 part = magnitude(side(other, edge.from));
  const u128 whole = part + magnitude(side(other, edge.to));
  const Node step = edge.to - edge.from;
  is_exact = true;
  const i64 x = mul_div_round(step.x, part, whole, is_exact);
  return edge.from + Node{x, mul_div_round(step.y, part, whole, is_exact)};
}

// Whether `a` comes before `b` when turning from `start`, anticlockwise for a `sense` of 1 and
// clockwise for -1.
__device__ inline bool precedes_in_rotation(Node start, Node a, Node b, i32 sense) {
  const auto leads = [=](Node first, Node second) {
    return sense > 0 ? cross(first, second) > 0 : cross(first, second) < 0;
  };
  return leads(start, a) != leads(start, b) ? leads(start, a) : leads(a, b);
}

// Whether `a` is right of `b`, for two upward edges that span one height and share at most an end.
__device__ inline bool is_right_of(Edge a, Edge b) {
  const bool a_starts_higher = a.from.y >= b.from.y;
  const Edge higher = a_starts_higher ? a : b;
  const Edge lower = a_starts_higher ? b : a;
  const i128 offset = side(lower, higher.from == lower.from ? higher.to : higher.from);
  return (offset < 0) == a_starts_higher;
}
