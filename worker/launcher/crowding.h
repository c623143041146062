/* How crowded a kernel's CPUs are, for work that it can put off: forking its standby. */
#ifndef WORKER_LAUNCHER_CROWDING_H
#define WORKER_LAUNCHER_CROWDING_H

struct process;

/* How many kernels are yet to start, for each CPU. It looks at every sandbox. */
int crowding_starts(const struct process *kernel);
/* How many sessions are in a tight loop of cells, for each CPU; 0 unless this kernel's is one of them. */
int crowding_loops(const struct process *kernel);

#endif
