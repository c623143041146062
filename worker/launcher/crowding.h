/* How crowded the CPUs are, for work that can be put off: forking standbys, and building spares. */
#ifndef WORKER_LAUNCHER_CROWDING_H
#define WORKER_LAUNCHER_CROWDING_H

struct launcher;
struct process;

/* How many kernels are yet to start, for each CPU. It looks at every sandbox. */
int crowding_starts(const struct launcher *launcher);
int crowding_starts_beside(const struct process *kernel);
/* How many sessions are in a tight loop of cells, for each CPU; 0 unless this kernel's is one of them. */
int crowding_loops(const struct process *kernel);

#endif
