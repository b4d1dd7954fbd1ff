// Stands between Tilery and the CUDA driver, and makes up a fault once a file names one. The
// device itself is left in good order.
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { OUT_OF_MEMORY = 2, DEINITIALIZED = 4, NOT_READY = 600, LAUNCH_FAILED = 719 };

static int is_due(const char *fault) {
  char named[16] = "";
  FILE *file = fopen(getenv("FAULT_FILE"), "r");
  if (file == NULL) return 0;
  const int has_name = fgets(named, sizeof named, file) != NULL;
  return fclose(file) == 0 && has_name && strcmp(named, fault) == 0;
}

static void *real(const char *name) { return dlsym(dlopen(REAL_DRIVER, RTLD_NOW), name); }

typedef int Allocate(void *, size_t);
typedef int Query(void *);
typedef int Launch(void *, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned,
                   void *, void *, void *);

int cuMemAlloc_v2(void *out, size_t len) {
  return is_due("memory") ? OUT_OF_MEMORY : ((Allocate *)real("cuMemAlloc_v2"))(out, len);
}

// The real driver ends its context in an exit handler, while other threads still run. This one
// leaves them time to notice.
static _Atomic int has_ended;

__attribute__((destructor)) static void end_context(void) {
  has_ended = 1;
  usleep(100000);
}

int cuEventQuery(void *event) {
  if (has_ended) return DEINITIALIZED;
  return is_due("hang") ? NOT_READY : ((Query *)real("cuEventQuery"))(event);
}

int cuLaunchKernel(void *kernel, unsigned x, unsigned y, unsigned z, unsigned threads,
                   unsigned rows, unsigned planes, unsigned shared, void *stream, void *arguments,
                   void *extra) {
  if (is_due("memory")) return OUT_OF_MEMORY;
  if (is_due("launch")) return LAUNCH_FAILED;
  return ((Launch *)real("cuLaunchKernel"))(kernel, x, y, z, threads, rows, planes, shared, stream,
                                            arguments, extra);
}
