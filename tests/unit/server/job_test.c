// Jobs that end at awkward moments, with the test as their worker.
#include "server/base/job.h"
#include "tests/unit/support/check.h"

#include <stdlib.h>

typedef struct sample {
    job base;
    int slices; ///< What it takes to release it.
} sample;

static job_slots slots;
static job_inbox home;
static job *offloaded;
static int works, readies, releases, wakes;

static void start(void *owner, job *wanted) {
    offloaded = wanted;
}

static scened_status work(job *self, scened_error *error) {
    works++;
    return SCENED_OK;
}

static void on_ready(job *self) {
    readies++;
}

static bool release(job *self) {
    releases++;
    return --((sample *)self)->slices == 0;
}

static void wake(void *owner) {
    wakes++;
}

static job *start_large(int slices) {
    sample *made = malloc(sizeof *made);
    assert_non_null(made);
    *made = (sample){{.home = &home, .on_ready = on_ready, .release = release}, slices};
    job_request_slot(&made->base, &slots);
    return &made->base;
}

static int reset(void **state) {
    works = readies = releases = wakes = 0;
    job_slots_init(&slots);
    job_inbox_init(&home, wake, NULL);
    return 0;
}

static void one_that_is_ended_on_a_worker_lasts_until_it_is_back(void **state) {
    job *doomed = start_large(1);
    job_offload(doomed, &(job_runner){.start = start}, work);
    job_end(doomed);
    assert_int_equal(releases, 0);
    job_run(offloaded);
    job_return(offloaded);
    assert_true(job_inbox_collect(&home, false));
    assert_int_equal(works + readies, 0);
    assert_int_equal(releases, 1);
    assert_int_equal(slots.taken, 0);
}

static void a_slot_passes_on_once_all_is_freed_and_the_loop_is_woken_for_that(void **state) {
    job *running[JOB_SLOT_COUNT];
    for (size_t i = 0; i < JOB_SLOT_COUNT; i++)
        running[i] = start_large(2);
    job *impatient = start_large(1), *next = start_large(1);
    job_end(impatient);
    job_end(running[0]);
    assert_true(job_is_waiting(next));
    assert_int_equal(wakes, 1);
    while (job_inbox_collect(&home, false))
        continue;
    assert_false(job_is_waiting(next));
    assert_int_equal(readies, 1);

    job_end(next);
    for (size_t i = 1; i < JOB_SLOT_COUNT; i++)
        job_end(running[i]);
    while (job_inbox_collect(&home, false))
        continue;
    assert_int_equal(slots.taken, 0);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup(one_that_is_ended_on_a_worker_lasts_until_it_is_back, reset),
        cmocka_unit_test_setup(a_slot_passes_on_once_all_is_freed_and_the_loop_is_woken_for_that,
                               reset),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
