// Preloaded into Tilery, it denies what a server may lack for following folders. DENY=watches
// makes up the limit of inotify watches, and DENY=leases files that belong to another user.
#define _GNU_SOURCE // NOLINT(bugprone-reserved-identifier): it declares F_SETLEASE.
#include <errno.h>
#include <fcntl.h>
#include <stdarg.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

static int is_denied(const char *what, int error) {
  const char *denied = getenv("DENY");
  if (denied == NULL || strcmp(denied, what) != 0) return 0;
  errno = error;
  return 1;
}

int inotify_add_watch(int instance, const char *path, uint32_t mask) {
  if (is_denied("watches", ENOSPC)) return -1;
  return (int)syscall(SYS_inotify_add_watch, instance, path, mask);
}

int fcntl(int file, int command, ...) {
  va_list arguments;
  va_start(arguments, command);
  const long argument = va_arg(arguments, long);
  va_end(arguments);
  if (command == F_SETLEASE && is_denied("leases", EACCES)) return -1;
  return (int)syscall(SYS_fcntl, file, command, argument);
}
