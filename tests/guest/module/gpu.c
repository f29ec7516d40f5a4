/*
 * Two cards behind the kernel's own GPU scheduler, whose rings have one name and whose jobs only take time. Also the
 * tracepoints of drivers that this kernel lacks, which fire on request.
 */
#include <drm/gpu_scheduler.h>
#include <linux/hrtimer.h>
#include <linux/slab.h>

#include "standins.h"

#define CREATE_TRACE_POINTS
#include <trace/events/gpu_mem.h>

#include "kgsl_events.h"
#include "power_events.h"
#include "scheduler_events.h"

/* Jobs wait on the ring too, and not only in the scheduler. */
#define RING_DEPTH 4

typedef struct Card {
    struct drm_gpu_scheduler scheduler;
    struct drm_sched_entity entity;
    struct dma_fence *last;
    spinlock_t lock;
    struct list_head ring;
    struct hrtimer timer;
    u64 context, seqno, began_ns, busy_ns;
} Card;

typedef struct Job {
    struct drm_sched_job base;
    struct list_head link;
    struct dma_fence *done;
    u64 length_ns;
} Job;

static Card cards[2];
static DEFINE_SPINLOCK(fence_lock);

static const char *fence_name(struct dma_fence *fence)
{
    return "standin";
}

static const struct dma_fence_ops fence_operations = {.get_driver_name = fence_name, .get_timeline_name = fence_name};

static void begin_first(Card *card)
{
    card->began_ns = ktime_get_ns();
    hrtimer_start(&card->timer, list_first_entry(&card->ring, Job, link)->length_ns, HRTIMER_MODE_REL);
}

static enum hrtimer_restart end_first(struct hrtimer *timer)
{
    Card *card = container_of(timer, Card, timer);
    spin_lock(&card->lock);
    Job *job = list_first_entry(&card->ring, Job, link);
    struct dma_fence *done = job->done;
    list_del(&job->link);
    card->busy_ns += ktime_get_ns() - card->began_ns;
    if (!list_empty(&card->ring))
        begin_first(card);
    spin_unlock(&card->lock);
    dma_fence_signal(done);
    dma_fence_put(done);
    return HRTIMER_NORESTART;
}

static struct dma_fence *run_job(struct drm_sched_job *base)
{
    Job *job = container_of(base, Job, base);
    Card *card = container_of(base->sched, Card, scheduler);
    struct dma_fence *done = job->done = kzalloc(sizeof *done, GFP_KERNEL | __GFP_NOFAIL);
    dma_fence_init(done, &fence_operations, &fence_lock, card->context, ++card->seqno);
    dma_fence_get(done);
    spin_lock_irq(&card->lock);
    list_add_tail(&job->link, &card->ring);
    if (list_is_singular(&card->ring))
        begin_first(card);
    spin_unlock_irq(&card->lock);
    return done;
}

static void free_job(struct drm_sched_job *base)
{
    drm_sched_job_cleanup(base);
    kfree(container_of(base, Job, base));
}

static const struct drm_sched_backend_ops scheduler_operations = {.run_job = run_job, .free_job = free_job};

static long submit(Card *card, u64 length_ns)
{
    Job *job = kzalloc(sizeof *job, GFP_KERNEL | __GFP_NOFAIL);
    job->length_ns = length_ns;
    int r = drm_sched_job_init(&job->base, &card->entity, NULL);
    if (r < 0) {
        kfree(job);
        return r;
    }
    drm_sched_job_arm(&job->base);
    dma_fence_put(xchg(&card->last, dma_fence_get(&job->base.s_fence->finished)));
    drm_sched_entity_push_job(&job->base);
    return 0;
}

static long finish(Card *card)
{
    if (!card->last)
        return -EINVAL;
    return dma_fence_wait(card->last, true) ?: xchg(&card->busy_ns, 0) / NSEC_PER_USEC;
}

long gpu_serve(unsigned int command, const Request *request)
{
    const u64 *words = request->words;
    const char *device = words[0] ? "0000:04:00.0" : "0000:03:00.0";
    switch (command) {
    case REQUEST_SUBMIT:
        return submit(&cards[!!words[0]], words[1]);
    case REQUEST_FINISH:
        return finish(&cards[!!words[0]]);
    case REQUEST_KGSL_QUEUED:
        trace_adreno_cmdbatch_queued(words[0], words[1]);
        return 0;
    case REQUEST_KGSL_RETIRED:
        trace_adreno_cmdbatch_retired(words[0], words[1], words[2], words[3]);
        return 0;
    case REQUEST_NEW_JOB_QUEUED:
        trace_drm_sched_job_queue(device, words[1], words[2]);
        return 0;
    case REQUEST_NEW_JOB_RUN:
        trace_drm_sched_job_run(device, words[1], words[2]);
        return 0;
    case REQUEST_NEW_JOB_DONE:
        trace_drm_sched_job_done(words[1], words[2]);
        return 0;
    case REQUEST_WORK_PERIOD:
        trace_gpu_work_period(words[0], words[1]);
        return 0;
    case REQUEST_MEMORY:
        trace_gpu_mem_total(0, words[0], words[1]);
        return 0;
    default:
        return -ENOTTY;
    }
}

int gpu_register(void)
{
    static struct drm_gpu_scheduler *schedulers[ARRAY_SIZE(cards)];
    const struct drm_sched_init_args settings = {
        .ops = &scheduler_operations, .credit_limit = RING_DEPTH, .timeout = MAX_SCHEDULE_TIMEOUT, .name = "gfx"};
    int r = 0;
    for (size_t i = 0; r == 0 && i < ARRAY_SIZE(cards); i++) {
        Card *card = &cards[i];
        spin_lock_init(&card->lock);
        INIT_LIST_HEAD(&card->ring);
        hrtimer_init(&card->timer, CLOCK_MONOTONIC, HRTIMER_MODE_REL);
        card->timer.function = end_first;
        card->context = dma_fence_context_alloc(1);
        schedulers[i] = &card->scheduler;
        r = drm_sched_init(schedulers[i], &settings)
                ?: drm_sched_entity_init(&card->entity, DRM_SCHED_PRIORITY_NORMAL, &schedulers[i], 1, NULL);
    }
    return r;
}
