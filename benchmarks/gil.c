// Samples, at each tick of the process's CPU time, whether the running thread holds the GIL.
#include <signal.h>
#include <stdatomic.h>
#include <sys/time.h>

int PyGILState_Check(void);

atomic_long samples, held;

static void sample(int number) {
  (void)number;
  ++samples;
  held += PyGILState_Check();
}

void sample_every(long microseconds) {
  const struct sigaction action = {.sa_handler = sample, .sa_flags = SA_RESTART};
  const struct itimerval timer = {{0, microseconds}, {0, microseconds}};
  sigaction(SIGPROF, &action, 0);
  setitimer(ITIMER_PROF, &timer, 0);
}
