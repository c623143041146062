#include "kernelgate/offload.h"

#include <assert.h>

#include "kernelgate/memory.h"

static void work_in_pool(uv_work_t *request)
{
    struct offload *offload = CONTAINER_OF(request, struct offload, request);
    offload->work(offload);
}

static void on_worked(uv_work_t *request, int status)
{
    struct offload *offload = CONTAINER_OF(request, struct offload, request);
    offload->is_in_pool = false;
    offload->done(offload);
}

bool offload_run(uv_loop_t *loop, struct offload *offload, size_t size)
{
    assert(!offload->is_in_pool);
    if (size < OFFLOAD_BYTES) {
        offload->work(offload);
        offload->done(offload);
        return false;
    }
    offload->is_in_pool = true;
    uv_queue_work(loop, &offload->request, work_in_pool, on_worked);
    return true;
}
