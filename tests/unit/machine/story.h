/*
 * Stories of one session, on a fake clock. Each compares a trace of what the machine decided. In the JSON
 * that they give, single quotes stand for double ones.
 */
#ifndef TESTS_UNIT_MACHINE_STORY_H
#define TESTS_UNIT_MACHINE_STORY_H

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "kernelgate/json.h"
#include "worker/machine/machine.h"

extern struct story {
    struct machine *machine;
    struct moment now;
    json_t *last; /* The latest event of each type, and the latest `ok`. */
    bool stores_at_once;
    bool sleeping; /* The kernel's main thread. */
} story;

int story_set_up(void **state);
int story_tear_down(void **state);
#define STORY(name) cmocka_unit_test_setup_teardown(name, story_set_up, story_tear_down)

/* Compares all that has happened since the last look. */
#define expect(text) story_expect(text, __FILE__, __LINE__)
void story_expect(const char *text, const char *file, int line);
void skip_trace(void);
/* Compares a member of `story.last[type]`, or with no `key` the whole of it. */
bool last_has(const char *type, const char *key, const char *text);

typedef json_t *rule(struct machine *machine, struct moment now, json_t *request, struct failure *failure);
enum failure_code send_request(rule *decide, const char *text);
enum failure_code execute_numbered(int number);
/* An `execute` whose trace is of no interest. */
void begin_cell(const char *request);
void kernel_asks(const char *text);
void cell_ends(const char *status);
void kernel_dies(bool rolled_back, const char *undone);
/* Ticks only when the machine has asked to, so a forgotten deadline shows. */
void pass_ms(int64_t ms, bool standby);

#endif
