// Preloaded into Tilery, it counts the calls that change files, and at a chosen one kills the
// process or makes up a full disk. The test steers it through the file that DISK_FAULT names.
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

enum { NONE, KILL, FULL, FULL_ONCE };

static struct {
  atomic_int fault;
  // The fault comes with the call that takes this below zero.
  atomic_int calls_left;
} *plan;

__attribute__((constructor)) static void read_plan(void) {
  const char *path = getenv("DISK_FAULT");
  const int file = path == NULL ? -1 : open(path, O_RDWR | O_CLOEXEC);
  if (file < 0) abort();
  plan = mmap(NULL, sizeof *plan, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
  close(file);
}

static int fails(int needs_room) {
  if (plan == NULL || plan->fault == NONE || (!needs_room && plan->fault != KILL)) return 0;
  const int left = plan->calls_left--;
  if (left > 0 || (left < 0 && plan->fault == FULL_ONCE)) return 0;
  if (plan->fault == KILL) kill(getpid(), SIGKILL);
  errno = ENOSPC;
  return 1;
}

static int is_stored(int file) {
  struct stat status;
  return file > STDERR_FILENO && fstat(file, &status) == 0 && S_ISREG(status.st_mode);
}

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): libc's names are reserved.
int open64(const char *path, int flags, ...) {
  va_list rest;
  va_start(rest, flags);
  const int mode = va_arg(rest, int);
  va_end(rest);
  return (flags & O_CREAT) && fails(1) ? -1 : (int)syscall(SYS_openat, AT_FDCWD, path, flags, mode);
}

ssize_t write(int file, const void *bytes, size_t len) {
  return is_stored(file) && fails(1) ? -1 : syscall(SYS_write, file, bytes, len);
}

// It only pretends: a killed process loses nothing that a real one would save, and tests go faster.
int fsync(int file) { return file < 0 || fails(1) ? -1 : 0; }

int linkat(int from_folder, const char *from, int to_folder, const char *to, int flags) {
  return fails(1) ? -1 : (int)syscall(SYS_linkat, from_folder, from, to_folder, to, flags);
}

int rename(const char *from, const char *to) {
  return fails(0) ? -1 : (int)syscall(SYS_renameat2, AT_FDCWD, from, AT_FDCWD, to, 0);
}

int unlink(const char *path) {
  return fails(0) ? -1 : (int)syscall(SYS_unlinkat, AT_FDCWD, path, 0);
}
// NOLINTEND(readability-inconsistent-declaration-parameter-name)
