/* What the worker can tell a point, such as the standby, in one byte on its socket. Closing that socket ends
 * it. */
#ifndef KERNELGATE_STANDBY_ORDERS_H
#define KERNELGATE_STANDBY_ORDERS_H

enum standby_order {
    STANDBY_TAKE_OVER = 1,    /* The socket becomes its control socket. */
    STANDBY_MAKE_SEALED_COPY, /* The copy's control socket comes with the order. The standby sleeps on. */
    STANDBY_LEAVE_TWIN,       /* Before it takes over: fork another like itself, and announce that. */
    STANDBY_MAKE_LIVE_COPY,   /* See live_copy.h for the descriptor that comes with it. */
};

#endif
