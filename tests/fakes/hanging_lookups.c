/* For LD_PRELOAD: the lookup of a name under .invalid never ends, and asks no name server. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <fcntl.h>
#include <netdb.h>
#include <string.h>
#include <unistd.h>

typedef int lookup(const char *, const char *, const struct addrinfo *, struct addrinfo **);

int getaddrinfo(const char *name, const char *port, const struct addrinfo *hints,
                struct addrinfo **found) {
  if (name && strstr(name, ".invalid")) {
    write(open(MARKS, O_WRONLY | O_APPEND), ".", 1);
    for (;;) pause();
  }
  return ((lookup *)dlsym(RTLD_NEXT, "getaddrinfo"))(name, port, hints, found);
}
