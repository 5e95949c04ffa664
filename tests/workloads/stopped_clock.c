// Linked into a workload that runs for some CPU time, this makes it run until it is killed.
#include <time.h>

clock_t clock(void) { return 0; }
