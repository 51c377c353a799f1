#include "offsets/guard.h"

#include <pthread.h>
#include <setjmp.h>
#include <signal.h>

#include <algorithm>
#include <array>
#include <cstddef>
#include <mutex>
#include <utility>

namespace headrace::offsets {
namespace {

// A handler that was installed over ours passes signals back to ours. So each one that we get in
// front of has an instance of our handler to itself, or a signal would go round in a circle.
constexpr std::size_t kInstances = 16;
struct sigaction earlier[kInstances];
std::size_t used = 0;
std::mutex installing;

// The first use of a thread_local in a loaded library allocates, which a handler must not do.
pthread_key_t jump_key;
const bool has_key = pthread_key_create(&jump_key, nullptr) == 0;

template <std::size_t Instance>
void handle(int number, siginfo_t* info, void* context) {
  const bool is_fault = info->si_code == BUS_ADRERR || info->si_code == BUS_OBJERR;
  if (void* const jump = pthread_getspecific(jump_key); jump && is_fault) {
    siglongjmp(*static_cast<sigjmp_buf*>(jump), 1);
  }
  const struct sigaction& next = earlier[Instance];
  if (next.sa_handler == SIG_IGN && !is_fault) return;
  if (next.sa_handler == SIG_DFL || next.sa_handler == SIG_IGN) {
    signal(number, SIG_DFL);
    raise(number);
  } else if (next.sa_flags & SA_SIGINFO) {
    next.sa_sigaction(number, info, context);
  } else {
    next.sa_handler(number);
  }
}

constexpr auto kHandlers = []<std::size_t... Instance>(std::index_sequence<Instance...>) {
  return std::array{&handle<Instance>...};
}(std::make_index_sequence<kInstances>{});

}  // namespace

bool install_guard() noexcept {
  const std::lock_guard alone(installing);
  struct sigaction current {};
  if (!has_key || sigaction(SIGBUS, nullptr, &current) != 0) return false;
  if (std::ranges::find(kHandlers, current.sa_sigaction) != kHandlers.end()) {
    // `signal` puts a handler back without the flag that gives it its arguments.
    if (current.sa_flags & SA_SIGINFO) return true;
  } else {
    std::size_t instance = 0;
    while (instance < used && earlier[instance].sa_handler != current.sa_handler) ++instance;
    if (instance == kInstances) return false;
    if (instance == used) earlier[used++] = current;
    current.sa_sigaction = kHandlers[instance];
  }
  // The jump restores no mask, so the handler must block nothing.
  current.sa_flags = SA_SIGINFO | SA_NODEFER | SA_ONSTACK;
  sigemptyset(&current.sa_mask);
  return sigaction(SIGBUS, &current, nullptr) == 0;
}

bool guarded(void (*read)(const void*), const void* argument) noexcept {
  sigjmp_buf jump;
  if (sigsetjmp(jump, 0) != 0) {
    pthread_setspecific(jump_key, nullptr);
    return false;
  }
  pthread_setspecific(jump_key, &jump);
  read(argument);
  pthread_setspecific(jump_key, nullptr);
  return true;
}

}  // namespace headrace::offsets
