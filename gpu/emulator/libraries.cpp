// Stands in for libcuda, NVRTC and nvCOMP, so that the GPU path's logic can be debugged without a
// GPU. Everything runs at once on the calling thread. It shows nothing about races, speed or the
// real libraries.
#include <dlfcn.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cstdint>
#include <cstdlib>
#include <cstring>
#include <filesystem>
#include <fstream>
#include <iterator>
#include <string>

#define EXPORT extern "C" __attribute__((visibility("default"))) int

namespace {

struct Grid {
  unsigned x, y;
};

struct Function {
  void *kernel;
  void (*launch)(void *, Grid, unsigned, const uint64_t *);
};

struct Program {
  std::filesystem::path folder;
  std::string log;
  std::string cubin; // its length, then a shared object
};

struct Options {
  int values[16];
};

std::string read_file(const std::filesystem::path &path) {
  std::ifstream file(path, std::ios::binary);
  return {std::istreambuf_iterator<char>(file), {}};
}

template <typename T, typename Value> int give(T *out, Value value) {
  *out = T(value);
  return 0;
}

int copy(void *to, const void *from, size_t len) {
  memcpy(to, from, len);
  return 0;
}

int allocate(void **out, size_t len) {
  const int status = posix_memalign(out, 256, len);
  // So that reading what nothing wrote shows.
  if (status == 0) memset(*out, 0xa5, std::min<size_t>(len, 16 << 20));
  return status;
}

template <typename Type> Type *from_system(const char *library, const char *name) {
  return reinterpret_cast<Type *>(dlsym(dlopen(library, RTLD_NOW), name));
}

size_t inflate_raw(void *to, size_t room, const void *from, size_t len) {
  static auto *create = from_system<void *()>("libdeflate.so.0", "libdeflate_alloc_decompressor");
  static auto *inflate = from_system<int(void *, const void *, size_t, void *, size_t, size_t *)>(
      "libdeflate.so.0", "libdeflate_deflate_decompress");
  static thread_local void *state = create();
  size_t made = 0;
  return inflate(state, from, len, to, room, &made) == 0 ? made : SIZE_MAX;
}

size_t inflate_zstd(void *to, size_t room, const void *from, size_t len) {
  static auto *inflate =
      from_system<size_t(void *, size_t, const void *, size_t)>("libzstd.so.1", "ZSTD_decompress");
  return inflate(to, room, from, len);
}

} // namespace

#define DOES_NOTHING(name)                                                                         \
  EXPORT name() { return 0; }
DOES_NOTHING(cuCtxSetCurrent)
DOES_NOTHING(cuDevicePrimaryCtxRelease_v2)
DOES_NOTHING(cuModuleUnload)
DOES_NOTHING(cuStreamDestroy_v2)
DOES_NOTHING(cuStreamWaitEvent)
DOES_NOTHING(cuEventRecord)
DOES_NOTHING(cuEventQuery)
DOES_NOTHING(cuEventDestroy_v2)

#define GIVES(name, type, value)                                                                   \
  EXPORT name(std::add_pointer_t<type> out) { return give(out, value); }
GIVES(cuDriverGetVersion, int, 13000)
GIVES(cuDeviceGet, int, 0)
// The attributes that are asked for are the compute capability's two digits.
GIVES(cuDeviceGetAttribute, int, 9)
GIVES(nvrtcGetNumSupportedArchs, int, 1)
GIVES(nvrtcGetSupportedArchs, int, 99)
GIVES(cuDevicePrimaryCtxRetain, size_t, 1)
GIVES(cuStreamCreateWithPriority, size_t, 1)
GIVES(cuEventCreate, size_t, 1)
GIVES(cuEventElapsedTime, float, 0)
GIVES(nvcompGetProperties, unsigned, 6000)

EXPORT cuInit() {
  constexpr int NO_DEVICE = 100;
  const char *visible = getenv("CUDA_VISIBLE_DEVICES");
  return visible != nullptr && *visible == '\0' ? NO_DEVICE : 0;
}

EXPORT cuDeviceGetName(char *name) { return copy(name, "emulator", sizeof "emulator"); }
EXPORT cuCtxGetStreamPriorityRange(int *least, int *greatest) {
  return give(least, 0) + give(greatest, 0);
}
EXPORT cuMemGetInfo_v2(size_t *free, size_t *total) {
  return give(free, 4UL << 30) + give(total, 4UL << 30);
}
EXPORT cuMemAlloc_v2(void **out, size_t len) { return allocate(out, len); }
EXPORT cuMemHostRegister_v2() { return 0; }
EXPORT cuMemHostUnregister() { return 0; }
EXPORT cuMemHostAlloc(void **out, size_t len) { return allocate(out, len); }
EXPORT cuMemcpyHtoDAsync_v2(void *to, const void *from, size_t len) { return copy(to, from, len); }
EXPORT cuMemcpyDtoHAsync_v2(void *to, const void *from, size_t len) { return copy(to, from, len); }
EXPORT cuMemFreeHost(void *memory) {
  free(memory);
  return 0;
}
EXPORT cuMemFree_v2(void *memory) { return cuMemFreeHost(memory); }

EXPORT cuModuleLoadData(void **module, const char *cubin) {
  size_t len = 0;
  memcpy(&len, cubin, sizeof len);
  // The descriptor stays open, because the loader tells libraries apart by their paths.
  const int file = memfd_create("kernel", MFD_CLOEXEC);
  if (write(file, cubin + sizeof len, len) != ssize_t(len)) return 1;
  *module = dlopen(("/proc/self/fd/" + std::to_string(file)).c_str(), RTLD_NOW);
  return *module == nullptr ? 1 : 0;
}

EXPORT cuModuleGetFunction(Function **out, void *module, const char *name) {
  *out =
      new Function{dlsym(module, name),
                   reinterpret_cast<decltype(Function::launch)>(dlsym(module, "emulator_launch"))};
  return (*out)->kernel == nullptr ? 1 : 0;
}

// Tilery always passes six 64-bit arguments.
EXPORT cuLaunchKernel(const Function *function, unsigned across, unsigned down, unsigned,
                      unsigned threads, unsigned, unsigned, unsigned, void *, uint64_t **pointers) {
  uint64_t arguments[6];
  for (unsigned index = 0; index < 6; ++index) arguments[index] = *pointers[index];
  function->launch(function->kernel, {across, down}, threads, arguments);
  return 0;
}

EXPORT nvrtcVersion(int *major, int *minor) { return give(major, 0) + give(minor, 0); }

EXPORT nvrtcCreateProgram(Program **out, const char *source, const char *, int count,
                          const char **headers, const char **names) {
  std::string folder = std::filesystem::temp_directory_path() / "kernel-XXXXXX";
  if (mkdtemp(folder.data()) == nullptr) return 1;
  *out = new Program{folder, {}, {}};
  std::ofstream((*out)->folder / "kernel.cpp") << source;
  for (int index = 0; index < count; ++index)
    std::ofstream((*out)->folder / names[index]) << headers[index];
  return 0;
}

EXPORT nvrtcCompileProgram(Program *program) {
  const std::string command =
      "cd '" + program->folder.string() +
      "' && g++ -std=c++17 -O1 -g -shared -fPIC -fno-gnu-unique -ffp-contract=off "
      "-fno-strict-aliasing -fsanitize=undefined -fno-sanitize-recover=all "
      "-include '" DEVICE_HEADER "' kernel.cpp -o kernel.so 2>log";
  const int status = system(command.c_str());
  const std::string object = read_file(program->folder / "kernel.so");
  const size_t len = object.size();
  program->cubin = std::string(reinterpret_cast<const char *>(&len), sizeof len) + object;
  program->log = read_file(program->folder / "log");
  return status;
}

EXPORT nvrtcGetProgramLogSize(Program *program, size_t *len) {
  return give(len, program->log.size());
}
EXPORT nvrtcGetProgramLog(Program *program, char *out) {
  return copy(out, program->log.data(), program->log.size());
}
EXPORT nvrtcGetCUBINSize(Program *program, size_t *len) { return give(len, program->cubin.size()); }
EXPORT nvrtcGetCUBIN(Program *program, char *out) {
  return copy(out, program->cubin.data(), program->cubin.size());
}
EXPORT nvrtcDestroyProgram(Program **program) {
  std::filesystem::remove_all((*program)->folder);
  delete *program;
  return 0;
}

// What would be undefined behaviour in nvCOMP ends the process here.
#define DECODER(format, inflate, alignment)                                                        \
  EXPORT nvcompBatched##format##DecompressGetTempSize(size_t, size_t, Options, size_t *bytes,      \
                                                      size_t total) {                              \
    return give(bytes, total);                                                                     \
  }                                                                                                \
  EXPORT nvcompBatched##format##DecompressAsync(                                                   \
      void **inputs, const size_t *lens, const size_t *rooms, size_t *made, size_t count, void *,  \
      size_t, void **outputs, Options, int *statuses) {                                            \
    for (size_t index = 0; index < count; ++index) {                                               \
      made[index] = inflate(outputs[index], rooms[index], inputs[index], lens[index]);             \
      if (made[index] > rooms[index] || uintptr_t(inputs[index]) % (alignment) != 0) abort();      \
      statuses[index] = 0;                                                                         \
    }                                                                                              \
    return 0;                                                                                      \
  }
DECODER(Deflate, inflate_raw, 4)
DECODER(Zstd, inflate_zstd, 8)
