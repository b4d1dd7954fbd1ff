// Runs a program on each pixel. `interpreter.rs` is the twin, and `mod.rs` describes the
// operations.
#include "buffer.cuh"

struct Instruction {
  double constant;
  u32 op;
  u8 to;
  u8 operands[3];
};

struct ComputeJob {
  DeviceRasterBuffer from;
  DeviceRasterBuffer out;
  const Instruction *instructions;
  u32 count;
  u32 missing;
};

enum Op : u32 {
  CONSTANT,
  BAND,
  OUTPUT,
  ADD,
  SUBTRACT,
  MULTIPLY,
  DIVIDE,
  SQRT,
  FLOOR,
  ABS,
  LESS,
  LESS_OR_EQUAL,
  EQUAL,
  SELECT,
  AND,
  OR,
  XOR,
  EXPONENT,
  POWER_OF_TWO
};
enum MissingInput : u32 { HIDE, PASS, FILL };

constexpr u32 REGISTERS = 40;

// As Rust's `as i64`: it truncates and saturates, and NaN gives 0.
__device__ i64 to_integer(double value) {
  return fabs(value) < 0x1p63 ? i64(value) : from_f64<i64>(value);
}

__device__ double apply(u32 op, double a, double b, const double &c) {
  switch (op) {
  case ADD: return a + b;
  case SUBTRACT: return a - b;
  case MULTIPLY: return a * b;
  case DIVIDE: return a / b;
  case SQRT: return sqrt(a);
  case FLOOR: return floor(a);
  case ABS: return fabs(a);
  case LESS: return a < b ? 1.0 : 0.0;
  case LESS_OR_EQUAL: return a <= b ? 1.0 : 0.0;
  case EQUAL: return a == b ? 1.0 : 0.0;
  case SELECT: return a == 0.0 ? c : b;
  case AND: return double(to_integer(a) & to_integer(b));
  case OR: return double(to_integer(a) | to_integer(b));
  case XOR: return double(to_integer(a) ^ to_integer(b));
  case EXPONENT: return double(u64(__double_as_longlong(a)) >> 52 & 0x7ff) - 1023.0;
  default:
    return from_low_bytes<double>(
        u64(__double_as_longlong(smaller(1023.0, larger(-1022.0, a)) + 1023.0 + 0x1p52)) << 52);
  }
}

KERNEL(256) compute(const ComputeJob *jobs) {
  const ComputeJob job = jobs[blockIdx.x];
  const double largest = job.out.sample == F32 ? 0x1.fffffep127 : 0x1.fffffffffffffp1023;
  FOR_EACH_PIXEL (pixel, job.out) {
    double registers[REGISTERS];
    // Unused operands name register 0.
    registers[0] = 0.0;
    const u8 alpha = job.from.alpha[pixel];
    bool hidden = alpha == 0 && job.missing != FILL;
    bool shown = false;
    for (u32 index = 0; index < job.count; ++index) {
      const Instruction instruction = job.instructions[index];
      const u8 *operands = instruction.operands;
      double &result = registers[instruction.to];
      if (instruction.op == CONSTANT) {
        result = instruction.constant;
      } else if (instruction.op == BAND) {
        result = alpha == 0 ? not_a_number() : load(job.from, pixel, u32(instruction.constant));
        hidden |= result != result && job.missing == HIDE;
      } else if (instruction.op == OUTPUT) {
        const bool is_number = !hidden && fabs(registers[operands[0]]) <= largest;
        store(job.out, pixel, u32(instruction.constant),
              is_number ? registers[operands[0]] : not_a_number());
        shown |= is_number;
      } else {
        result = apply(instruction.op, registers[operands[0]], registers[operands[1]],
                       registers[operands[2]]);
      }
    }
    const u8 opacity = alpha == 0 ? 255 : alpha;
    job.out.alpha[pixel] = shown ? opacity : 0;
  }
}
