// The servers of TensorFlow and torchrun listen on every interface, whatever they are told.
// Preloaded, this makes them listen on 127.0.0.1 alone.
#define _GNU_SOURCE
#include <arpa/inet.h>
#include <sys/syscall.h>
#include <unistd.h>

int bind(int socket, __CONST_SOCKADDR_ARG given, socklen_t size) {
  const struct sockaddr* address = given.__sockaddr__;
  struct sockaddr_in four;
  struct sockaddr_in6 six;
  if (address->sa_family == AF_INET) {
    four = *given.__sockaddr_in__;
    four.sin_addr.s_addr = htonl(INADDR_LOOPBACK);
    address = (const struct sockaddr*)&four;
  } else if (address->sa_family == AF_INET6) {
    six = *given.__sockaddr_in6__;
    inet_pton(AF_INET6, "::ffff:127.0.0.1", &six.sin6_addr);
    address = (const struct sockaddr*)&six;
  }
  return (int)syscall(SYS_bind, socket, address, size);
}
