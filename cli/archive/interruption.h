/* Lets Ctrl-C, SIGTERM and a hangup end the work through its ordinary failure path, which leaves nothing
 * behind. */
#ifndef CLI_ARCHIVE_INTERRUPTION_H
#define CLI_ARCHIVE_INTERRUPTION_H

#include "kernelgate/failure.h"

/* Call it first. From then on they make a blocking call fail with EINTR. */
void interruption_catch(void);
/* If one has come, that is the failure, whatever else is in it. Returns its code. */
int interruption_check(struct failure *failure);

#endif
