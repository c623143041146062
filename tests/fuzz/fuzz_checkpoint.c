/* Checkpoints of both formats. Most checks store the input under true checksums, to reach what lies behind.
 */
#include <fcntl.h>
#include <limits.h>
#include <sys/socket.h>

#include "tests/fuzz/choice.h"
#include "tests/fuzz/scratch.h"
#include "tests/fuzz/tar_lines.h"
#include "worker/checkpoint/package_links.h"
#include "worker/checkpoint/tar.h"
#include "worker/checkpoint/tree.h"
#include "worker/checkpoint/variables.h"
#include "worker/store/backend.h"

#define STORE SCRATCH "/store"
#define HOME SCRATCH "/home"
#define GROUP "pieces-00000000001-0123456789abcdef0123"

static struct failure failure;
static atomic_bool never;
static struct pool pool = {.id = {2, GROUP, 1}, .stop = &never, .failure = &failure};

static void write_part(const char *name, const void *data, size_t size)
{
    struct part *part = part_create(pool.store, &pool.id, name, NULL, &failure);
    assert(part && part_write(part, data, size) == 0 && part_finish(part) == 0);
    part_close(part);
}

static void read_part(const char *name, struct buffer *out)
{
    struct part *part = part_open(pool.store, &pool.id, name, NULL, &failure);
    const void *block;
    for (ssize_t size; part && (size = part_read(part, &block)) > 0;)
        buffer_append(out, block, size);
    part_close(part);
}

static bool holds(const struct buffer *buffer, const void *data, size_t size)
{
    return buffer->size == size && (size == 0 || memcmp(buffer->data, data, size) == 0);
}

static void check_names(const char *text, size_t size)
{
    struct checkpoint_id id;
    for (int format = 1; format <= NEWEST_FORMAT; format++)
        assert(!id_from_text(&id, format, text) || text_equal(id_to_text(&id).text, text));
    char target[PATH_MAX];
    snprintf(target, sizeof target, "%s", text);
    assert(package_link_disarm(target) != 0 || size >= PATH_MAX ||
           text_equal(package_link_target(target), text));
}

/* The first byte says where the rest overwrites a part. A reader gets what was written, or hears of damage.
 */
static void check_damage(const char *data, size_t size)
{
    static const char written[] = "what was written";
    write_part("files", written, sizeof written);
    int fd = open(STORE "/" GROUP "/files", O_WRONLY);
    assert(fd >= 0 && (size == 0 || pwrite(fd, data + 1, size - 1, (unsigned char)data[0] % 64) >= 0));
    close(fd);
    struct buffer read = {0};
    read_part("files", &read);
    assert(failure.code ? failure.code == FAILURE_CONFLICT : holds(&read, written, sizeof written));
    buffer_free(&read);
}

static void check_index(const char *data, size_t size)
{
    struct index index = {0};
    write_part(index_name(pool.id.save).text, data, size);
    if (index_read(&index, &pool) == 0) {
        /* A pack that is listed twice is kept once. */
        int64_t written = 0;
        struct buffer again = {0};
        pool.id.save++;
        assert(index_write(&index, &pool, &written) == 0);
        read_part(index_name(pool.id.save--).text, &again);
        assert(again.size < size || holds(&again, data, size));
        buffer_free(&again);
    }
    assert(failure.code == FAILURE_NONE || failure.code == FAILURE_CONFLICT);
    index_free(&index);
}

static struct writer begin_writing(struct index *index, enum part_kind part)
{
    struct writer writer = {.pool = &pool, .inventory = inventory_new(), .part = part};
    writer.result = &index->parts[part];
    writer_begin(&writer, NULL);
    return writer;
}

/* A folder's records. A `$` stands for a piece that is really in the pack. */
static void check_listing(const char *data, size_t size)
{
    struct index index = {0};
    struct writer writer = begin_writing(&index, PART_FILES);
    struct extent extent = {0};
    struct buffer records = {0};
    assert(writer_put(&writer, "content", strlen("content"), &extent.piece) == 0);
    for (size_t i = 0; i < size; i++) {
        if (data[i] == '$')
            put_piece(&records, &extent.piece);
        else
            buffer_append(&records, data + i, 1);
    }
    if (records.size > 0 && records.size <= PIECE_MAX_BYTES / 2)
        writer_add_record(&writer, &records, &extent.piece.digest);
    assert(writer_end(&writer) == 0);

    struct inventory *inventory = inventory_new();
    struct reader *reader = reader_new(&pool, &index, PART_FILES, inventory);
    assert(tree_restore(HOME, false, reader, inventory, &failure) == (int)failure.code);
    reader_free(reader);
    inventory_release(inventory);
    inventory_release(writer.inventory);
    index_free(&index);
    buffer_free(&records);
}

static void check_tar(const char *text, size_t size)
{
    struct buffer tar = {0};
    tar_from_lines(&tar, text);
    write_part("files", tar.data, tar.size);
    struct part *part = part_open(pool.store, &pool.id, "files", NULL, &failure);
    assert(tar_unpack(HOME, size % 2, part, &failure) == (int)failure.code);
    part_close(part);
    buffer_free(&tar);
}

/* What a kernel sends as its variables. All that the worker counts can be read back. */
static void check_variables(const char *data, size_t size)
{
    int ends[2];
    assert(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, ends) == 0);
    assert(write(ends[1], data, size) >= 0 && shutdown(ends[1], SHUT_WR) == 0);
    struct step step = {.pool = pool, .pipe = ends[0], .max_variables_bytes = 2000};
    struct index index = {0};
    struct writer writer = begin_writing(&index, PART_VARIABLES);
    int rv = variables_receive_pieces(&step, &writer);
    assert(writer_end(&writer) == 0);

    struct inventory *inventory = inventory_new();
    struct reader *reader = reader_new(&pool, &index, PART_VARIABLES, inventory);
    int64_t read = 0;
    for (struct extent extent; reader_next_extent(reader, &extent);)
        read += extent.piece.size;
    assert(!failure.code && read <= step.max_variables_bytes && (rv != 0 || read == step.variables_bytes));
    reader_free(reader);
    inventory_release(inventory);
    inventory_release(writer.inventory);
    index_free(&index);
    close(ends[0]);
    close(ends[1]);
}

int LLVMFuzzerTestOneInput(const char *data, size_t size)
{
    static fuzz_check *const checks[] = {check_names,   check_damage, check_index,
                                         check_listing, check_tar,    check_variables};
    scratch_begin();
    assert(mkdir(HOME, 0700) == 0 && mkdir(STORE, 0700) == 0);
    failure = (struct failure){0};
    pool.store = folder_store_new(STORE);
    check_chosen(checks, COUNT_OF(checks), data, size);
    store_free(pool.store);
    tree_remove(STORE);
    tree_remove(HOME);
    assert(tree_is_empty(SCRATCH));
    scratch_end();
    return 0;
}
