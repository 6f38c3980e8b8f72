#include "common/protocols/debug_link.h"

#include "common/base/system.h"
#include "common/base/text.h"

#include <errno.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

bool link_send(int fd, const void *bytes, size_t size) {
  for (const char *at = bytes; size;) {
    ssize_t sent = send(fd, at, size, MSG_NOSIGNAL);
    if (sent < 0 && errno != EINTR)
      return false;
    if (sent > 0) {
      at += sent;
      size -= sent;
    }
  }
  return true;
}

bool link_receive(int fd, void *bytes, size_t size) {
  return read_all(fd, bytes, size) == (ssize_t)size;
}

bool link_address(struct sockaddr_un *address, const char *path) {
  *address = (struct sockaddr_un){.sun_family = AF_UNIX};
  COPY_STRING(address->sun_path, path);
  return strlen(path) < sizeof address->sun_path;
}

bool link_peer_is_same_user(int fd) {
  struct ucred peer;
  return !getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){sizeof peer}) &&
         peer.uid == geteuid();
}
