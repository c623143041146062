/* The inside of a bus, shared by the files of this folder. */
#ifndef COMMON_BUS_INTERNAL_H
#define COMMON_BUS_INTERNAL_H

#include <sys/queue.h>

#include "common/bus/calls.h"
#include "common/bus/connection.h"
#include "kernelgate/deferred.h"
#include "kernelgate/table.h"

/* A subscribed connection takes no other commands, and a blocking read holds up those behind it. */
enum bus_lane {
    LANE_COMMANDS,
    LANE_MESSAGES,
    LANE_INBOX,
    LANE_COUNT
};

enum bus_state {
    BUS_WAITING,
    BUS_LOCATING,
    BUS_GREETING,
    BUS_UP,
    BUS_CLOSED
};

struct journal_writer;
struct sentinel;
struct signal_listener;

struct bus {
    uv_loop_t *loop;
    const struct settings *settings;
    struct bus_observer observer;
    struct redis_url url;
    struct tls_files *tls; /* NULL without TLS. */
    char *prefix;
    uint64_t timeout_ms;

    enum bus_state state;
    struct sentinel *sentinel; /* NULL without Sentinel. */
    bool lacks_sentinels;      /* None answered the last question, and that has been logged. */
    struct redis_endpoint primary;
    struct redis_connection *lanes[LANE_COUNT];
    struct deferred first_attempt;
    uv_timer_t timer; /* Starts the next attempt to connect or, once up, the next ping. */
    int greetings_due;
    int failed_attempts;
    struct failure failure; /* Why it last went down. */
    struct bus_report report;
    bool is_probe; /* Opened by bus_check, which reports faults itself. */

    int64_t clock_offset_ms;
    uint64_t clock_asked_ns; /* 0 unless an answer is due. */

    STAILQ_HEAD(, bus_call) held; /* Made while Redis is away. */
    size_t held_bytes;
    STAILQ_HEAD(, bus_call) refused; /* Calls with no room to wait. `refusals` fails them next turn. */
    struct deferred refusals;
    struct table channels;
    SLIST_HEAD(, signal_listener) listeners;
    struct journal_writer *journal;
};

/* Drops every connection and tries again after a while. */
void bus_reconnect(struct bus *bus, enum failure_code code, const char *format, ...)
    __attribute__((format(printf, 3, 4)));

/* Connects to `primary`, and ends in bus_come_up or bus_reconnect. */
void bus_greet(struct bus *bus);
void bus_come_up(struct bus *bus);
void bus_ask_time(struct bus *bus);

/* Sends the calls that waited for this attempt if the bus is up, and otherwise fails them. */
void calls_release_held(struct bus *bus);
void calls_fail_refused(struct bus *bus);

void channels_subscribe_all(struct bus *bus);
void channels_confirm_all(struct bus *bus);
void channels_deliver(void *context, const char *channel, const char *data, size_t size);
void channels_free(struct bus *bus);

void journal_close(struct bus *bus);
bool journal_is_flushed(const struct bus *bus);

#endif
