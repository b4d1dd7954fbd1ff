// Reads the sequences of a Zstd block (RFC 8878, section 3.1.1.3.2), a list at a time.
//
// Each sequence's states lead to the next one's, so one thread follows that chain. It does nothing
// else, since a lone thread is slow: the values are then read by a thread for each sequence.
#pragma once
#include "entropy.cuh"

// The three numbers of a sequence, in the order of their tables.
constexpr u32 LITERAL_LEN = 0;
constexpr u32 OFFSET = 1;
constexpr u32 MATCH_LEN = 2;
constexpr u32 CODES = 3;
constexpr u32 MAX_STATES = 512;

struct Code {
  u32 symbols;
  u32 max_log;
  u32 default_symbols;
  u32 default_log;
  i16 default_shares[MAX_FSE_SYMBOLS];
  // Each symbol stands for the next 2^`value_bits` values.
  u32 first_value;
  u8 value_bits[MAX_FSE_SYMBOLS];
};

// clang-format off
__device__ const Code STANDARD_CODES[CODES] = {
    {36, 9, 36, 6,
     {4, 3, 2, 2, 2, 2, 2, 2, 2, 2, 2, 2, 2, 1, 1, 1, 2, 2, 2, 2, 2, 2, 2, 2, 2, 3, 2, 1, 1, 1, 1, 1,
      -1, -1, -1, -1},
     0,
     {0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 1, 1, 1, 1, 2, 2, 3, 3, 4, 6, 7, 8, 9, 10, 11,
      12, 13, 14, 15, 16}},
    {32, 8, 29, 5,
     {1, 1, 1, 1, 1, 1, 2, 2, 2, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, -1, -1, -1, -1, -1},
     1,
     {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16, 17, 18, 19, 20, 21, 22, 23, 24, 25,
      26, 27, 28, 29, 30, 31}},
    {53, 9, 53, 6,
     {1, 4, 3, 2, 2, 2, 2, 2, 2, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1,
      1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, -1, -1, -1, -1, -1, -1, -1},
     3,
     {0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0,
      1, 1, 1, 1, 2, 2, 3, 3, 4, 4, 5, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16}}};
// clang-format on

// The decoders of a sequence's numbers, which one thread builds and uses. A block may keep those of
// the block before.
struct Tables {
  State states[CODES][MAX_STATES];
  u32 logs[CODES];
  u32 values[MAX_FSE_SYMBOLS];
  Distribution distribution;

  __device__ bool read(Bytes &input, bool may_keep) {
    enum : u8 { DEFAULT, ONE_SYMBOL, DESCRIBED, KEPT };
    const u32 modes = u32(input.peek(0, 1));
    if (!input.skip(1) || modes % 4 != 0) return false;
    for (u32 index = 0; index < CODES; ++index) {
      const Code &code = STANDARD_CODES[index];
      const u32 mode = modes >> (6 - 2 * index) & 3;
      if (mode == KEPT) {
        if (!may_keep) return false;
        continue;
      }
      if (mode == ONE_SYMBOL) {
        states[index][0] = {u32(input.peek(0, 1)), 0, 0, 0};
        if (!input.skip(1) || states[index][0].value >= code.symbols) return false;
        logs[index] = 0;
      } else {
        if (mode == DEFAULT) use_default(code);
        if (mode == DESCRIBED && !distribution.read(input, code.symbols, code.max_log))
          return false;
        distribution.build(states[index]);
        logs[index] = distribution.log;
      }
      set_values(code, states[index], 1U << logs[index]);
    }
    return true;
  }

private:
  __device__ void use_default(const Code &code) {
    distribution.symbols = code.default_symbols;
    distribution.log = code.default_log;
    for (u32 symbol = 0; symbol < code.default_symbols; ++symbol)
      distribution.shares[symbol] = code.default_shares[symbol];
  }

  // Replaces each state's symbol by the values that it stands for.
  __device__ void set_values(const Code &code, State *first, u32 count) {
    for (u32 symbol = 0, value = code.first_value; symbol < code.symbols; ++symbol) {
      values[symbol] = value;
      value += 1U << code.value_bits[symbol];
    }
    for (State *state = first; state < first + count; ++state) {
      state->value_bits = code.value_bits[state->value];
      state->value = values[state->value];
    }
  }
};

// The three distances that were used last, which sequences can name briefly.
struct RecentDistances {
  u32 first = 1;
  u32 second = 4;
  u32 third = 8;

  __device__ u32 resolve(u32 offset, bool has_literals) {
    const u32 choice = offset > 3 ? 4 : offset - (has_literals ? 1 : 0);
    if (choice == 0) return first;
    const u32 distance =
        choice == 4 ? offset - 3 : (choice == 3 ? first - 1 : (choice == 2 ? third : second));
    if (choice != 1) third = second;
    second = first;
    first = distance;
    return distance;
  }
};

// The sequences in a list. Each has a thread.
constexpr u32 LISTED = THREADS < 512 ? THREADS : 512;
static_assert(LISTED <= MAX_SEQUENCES);
// A sequence has up to 63 bits of values and 26 of states.
constexpr u32 MAX_SEQUENCE_BITS = 89;

// The part of the bit stream that one list can take, in the order in which it is read.
struct ListBits {
  u32 words[LISTED * MAX_SEQUENCE_BITS / 32 + 2];
  // How many bits the list took.
  u32 used;

  // Copies enough bits below `position` for `count` sequences. Every thread calls it.
  __device__ void load(const u8 *stream, i32 position, u32 count) {
    for (u32 word = threadIdx.x; word < count * MAX_SEQUENCE_BITS / 32 + 2; word += THREADS) {
      BackwardBits bits(stream, larger(position - i32(32 * word), 0));
      const u32 high = bits.take(16);
      words[word] = high << 16 | bits.take(16);
    }
    __syncthreads();
  }

  // The 32 bits after the first `skipped`.
  __device__ u32 at(u32 skipped) const {
    return u32((u64(words[skipped / 32]) << 32 | words[skipped / 32 + 1]) << skipped % 32 >> 32);
  }

  // Removes the highest `count` bits of a word, fewer than 32, and returns them.
  __device__ static u32 take(u32 &word, u32 count) {
    const u32 value = u32(u64(word) << count >> 32);
    word <<= count;
    return value;
  }

  // The number that a state stands for, whose bits come after the first `skipped`.
  __device__ u32 value_of(State state, u32 &skipped) const {
    u32 word = at(skipped);
    skipped += state.value_bits;
    return state.value + take(word, state.value_bits);
  }
};

// Progress through a block's sequences. Only the first thread uses `states`; the other members are
// equal across the thread block.
struct SequenceReader {
  const Tables &tables;
  ListBits &bits;
  Sequence *list;
  const u8 *stream;
  // The bits that are left; negative once too many were read.
  i32 position;
  u32 written;
  u32 literals_left;
  // The bytes that matches may yet add, besides all the literals.
  u32 room;
  u32 literals_used = 0;
  u32 states[CODES] = {};

  __device__ void read_first_states() {
    BackwardBits first(stream, position);
#pragma unroll
    for (u32 code = 0; code < CODES; ++code) states[code] = first.take(tables.logs[code]);
    position = first.position;
  }

  // Lists the next `count` sequences, and says if they are valid. Every thread calls it.
  __device__ bool read(u32 count, bool is_last, RecentDistances &recent) {
    bits.load(stream, position, count);
    if (threadIdx.x == 0) follow_states(count, is_last);
    __syncthreads();
    position -= i32(bits.used);
    const bool has_sequence = threadIdx.x < count;
    u32 offset = 0;
    u32 match_len = 0;
    u32 literal_len = 0;
    if (has_sequence) {
      auto [skipped, of_literals, of_offset, of_match] = list[threadIdx.x];
      offset = bits.value_of(tables.states[OFFSET][of_offset], skipped);
      match_len = bits.value_of(tables.states[MATCH_LEN][of_match], skipped);
      literal_len = bits.value_of(tables.states[LITERAL_LEN][of_literals], skipped);
    }
    u32 literals;
    u32 matches;
    const u32 literals_before = block_offset(literal_len, literals);
    const u32 start = written + literals_before + block_offset(match_len, matches);
    if (literals > literals_left || matches > room || (is_last && position != 0)) return false;
    if (has_sequence)
      list[threadIdx.x] = {start, literals_used + literals_before, literal_len, offset};
    written += literals + matches;
    literals_used += literals;
    literals_left -= literals;
    room -= matches;
    __syncthreads();
    if (threadIdx.x == 0) resolve_distances(count, recent);
    __syncthreads();
    const u32 distance = has_sequence ? list[threadIdx.x].distance : 1;
    return __syncthreads_or(has_sequence && (distance == 0 || distance > start + literal_len)) == 0;
  }

private:
  // Fills the list, for now, with where each sequence's bits start and with its three states.
  __device__ void follow_states(u32 count, bool is_last) {
    u32 used = 0;
    u32 state_bits = 0;
    for (u32 index = 0; index < count; ++index) {
      list[index] = {used, states[LITERAL_LEN], states[OFFSET], states[MATCH_LEN]};
      const State of_literals = tables.states[LITERAL_LEN][states[LITERAL_LEN]];
      const State of_offset = tables.states[OFFSET][states[OFFSET]];
      const State of_match = tables.states[MATCH_LEN][states[MATCH_LEN]];
      used += of_offset.value_bits + of_match.value_bits + of_literals.value_bits;
      u32 word = bits.at(used);
      states[LITERAL_LEN] = of_literals.next + ListBits::take(word, of_literals.next_bits);
      states[MATCH_LEN] = of_match.next + ListBits::take(word, of_match.next_bits);
      states[OFFSET] = of_offset.next + ListBits::take(word, of_offset.next_bits);
      state_bits = of_literals.next_bits + of_match.next_bits + of_offset.next_bits;
      used += state_bits;
    }
    // No states follow a block's last sequence.
    bits.used = is_last ? used - state_bits : used;
  }

  // Turns each offset into a distance.
  __device__ void resolve_distances(u32 count, RecentDistances &recent) const {
#pragma unroll 4
    for (u32 index = 0; index < count; ++index)
      list[index].distance = recent.resolve(list[index].distance, list[index].literal_len > 0);
  }
};
