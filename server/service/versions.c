#include "server/service/versions.h"

#include "server/store/image_bytes.h"

#include <inttypes.h>
#include <search.h>
#include <sys/param.h>

enum {
    LARGE_REMOVAL = 100, ///< Nodes.
    LEAST_REMOVAL = 10,
    NEVER_THINNED = 20, ///< The newest automatic versions.
};

/// The seconds between two versions for the removals of programs, which keep no history.
#define PROGRAM_REMOVAL_INTERVAL 60

#define MINUTE 60.0
#define HOUR (60 * MINUTE)
#define DAY (24 * HOUR)

struct version_draft {
    job base;
    stage *host; ///< Held.
    scene_image image;
    scene_version *made;
    bool holds_commits;
    version_list older; ///< Those that thinning leaves.
    id_array unwanted;  ///< The numbers of those that go if it succeeds.
};

static bool is_named(const scene_version *self) {
    return self->facts.reason == VERSION_SAVED;
}

scened_status versions_find(const stage *host, uint64_t number, scene_version **found,
                            scened_error *error) {
    if ((*found = version_list_find(&host->scene->versions, number)))
        return SCENED_OK;
    return FAIL(error, SCENED_NOT_FOUND, "the scene \"%.100s\" has no version %" PRIu64, host->name,
                number);
}

scened_status versions_read(blob *bytes, uint64_t number, const scened_server_options *limits,
                            scene_image *into, scened_error *error) {
    if (!image_open(into, &limits->scene))
        return FAIL_MEMORY(error);
    if (image_read_bytes(bytes, into, error) == SCENED_OK)
        return SCENED_OK;
    // The fault is not the request's.
    error->code = error->code == SCENED_LIMIT ? SCENED_LIMIT : SCENED_IO_ERROR;
    return error_add_context(error, "version %" PRIu64, number);
}

// ---- Thinning by age ---------------------------------------------------------------------------

/// One automatic version of this age stays for each span of so many seconds.
static double span_for(double age) {
    if (age < HOUR)
        return 5 * MINUTE;
    if (age < DAY)
        return HOUR;
    return age < 30 * DAY ? DAY : 7 * DAY;
}

/// The first of a span stays, since it has the scene from before that spell of work. False if
/// memory ran out.
static bool thin(version_draft *self, const version_list *listed) {
    size_t later = !is_named(self->made);
    for (size_t i = 0; i < listed->all.count; i++)
        later += !is_named(listed->all.items[i]);
    const scene_version *kept = NULL;
    for (size_t i = 0; i < listed->all.count; i++) {
        scene_version *each = listed->all.items[i];
        double time = each->facts.time, span = span_for(self->made->facts.time - time);
        bool goes = false;
        if (!is_named(each)) {
            bool shares_span = kept && floor(kept->facts.time / span) == floor(time / span);
            later--;
            goes = later >= MAX_AUTOMATIC_VERSIONS || (later >= NEVER_THINNED && shares_span);
            kept = goes ? kept : each;
        }
        if (!(goes ? ARRAY_PUSH(self->unwanted, each->facts.number)
                   : version_list_add(&self->older, each)))
            return false;
    }
    return true;
}

// ---- Keeping within the size, on the worker ----------------------------------------------------

/// Adds up blobs, each of them once.
typedef struct scale {
    void *seen; ///< A tsearch() tree.
    size_t bytes;
    bool are_files_free, has_failed;
} scale;

static int compare_addresses(const void *a, const void *b) {
    return ((uintptr_t)a > (uintptr_t)b) - ((uintptr_t)a < (uintptr_t)b);
}

static void weigh(scale *self, const blob *added) {
    if (tfind(added, &self->seen, compare_addresses))
        return;
    self->has_failed |= !tsearch(added, &self->seen, compare_addresses);
    if (!(*added->name && self->are_files_free))
        self->bytes += added->size + added->link_count * sizeof(blob_hash);
    for (size_t i = 0; i < added->link_count && !self->has_failed; i++)
        weigh(self, added->links[i]);
}

static void leave_blob(void *unused) {
    (void)unused;
}

/// Versions count in the order in which they matter, each for what the earlier ones lack.
static scened_status choose_by_size(version_draft *self, scale *total, scened_error *error) {
    const service *shared = self->host->service;
    size_t most = shared->options.max_versions_size, count = self->older.all.count;
    scene_version *const *older = self->older.all.items;
    // The scene holds those files itself.
    total->are_files_free = true;
    weigh(total, self->made->image);
    total->are_files_free = false;
    for (size_t i = 0; i < count; i++)
        if (is_named(older[i]))
            weigh(total, older[i]->image);
    if (is_named(self->made) && total->bytes > most)
        return FAIL(error, SCENED_LIMIT,
                    "the scene's named versions would take %zu bytes, and --max-versions-size is "
                    "%zu: delete one first",
                    total->bytes, most);

    size_t *sums = calloc(count + 1, sizeof *sums);
    if (!sums)
        return FAIL_MEMORY(error);
    bool has_newest = !is_named(self->made);
    for (size_t i = count; i-- > 0;) {
        if (is_named(older[i]))
            continue;
        weigh(total, older[i]->image);
        sums[i] = has_newest ? total->bytes : 0; // The newest always stays.
        has_newest = true;
    }
    // Versions that nobody asked for must not crowd out the files of any scene.
    size_t used = shared->blobs.size, half = shared->blobs.max_size / 2;
    if (used > half)
        most = MIN(most, total->bytes - MIN(total->bytes, used - half));
    for (size_t i = 0; i < count; i++)
        if (sums[i] > most)
            total->has_failed |= !ARRAY_PUSH(self->unwanted, older[i]->facts.number);
    free(sums);
    return total->has_failed ? FAIL_MEMORY(error) : SCENED_OK;
}

static scened_status write_draft(job *base, scened_error *error) {
    version_draft *self = (version_draft *)base;
    TRY(image_write_bytes(&self->image, &self->host->service->blobs, &self->made->image, error));
    scale total = {0};
    scened_status status = choose_by_size(self, &total, error);
    tdestroy(total.seen, leave_blob);
    return status;
}

// ---- Drafts ------------------------------------------------------------------------------------

static bool is_stored(const stage *host) {
    return host->strand->keeper && !host->terms.is_temporary;
}

static bool release_draft(job *base) {
    version_draft *self = (version_draft *)base;
    version_release(self->made);
    self->made = NULL;
    version_list_free(&self->older);
    if (!image_free_some(&self->image))
        return false;
    free(self->unwanted.items);
    stage_release(self->host);
    return true;
}

static job_callback on_written;

version_draft *draft_create(client *author, version_reason reason, const char *name) {
    assert(!name == (reason != VERSION_SAVED));
    version_draft *self = malloc(sizeof *self);
    scene_version *made = version_create(&(version_facts){
        .reason = reason, .client = author->id, .name = name, .client_name = author->name});
    if (!self || !made) {
        free(self);
        version_release(made);
        return NULL;
    }
    *self = (version_draft){
        .base = {.home = &author->strand->inbox, .on_ready = on_written, .release = release_draft},
        .host = stage_hold(author->member.stage),
        .image = {.content = IMAGE_STATE},
        .made = made};
    return self;
}

scene_image *draft_image(version_draft *self) {
    return &self->image;
}

void draft_discard(version_draft *self) {
    job_end((job *)self);
}

static scened_status prepare_draft(version_draft *self, scened_error *error) {
    const version_list *listed = &self->host->scene->versions;
    if (!self->host->is_listed)
        return FAIL(error, SCENED_NOT_FOUND, "the scene was dropped meanwhile");
    size_t named = 0;
    for (size_t i = 0; i < listed->all.count; i++)
        named += is_named(listed->all.items[i]);
    if (is_named(self->made) && named >= MAX_NAMED_VERSIONS)
        return FAIL(error, SCENED_LIMIT, "the scene has %d named versions: delete one first",
                    MAX_NAMED_VERSIONS);
    return thin(self, listed) ? SCENED_OK : FAIL_MEMORY(error);
}

/// Ends the first draft in line. Its stage goes with it, unless something else holds that.
static void end_draft(version_draft *self) {
    stage *host = self->host;
    const scened_error *outcome = &self->base.error;
    for (draft_wait *each = LIST_FIRST(&host->drafts.waits), *next; each; each = next) {
        next = LIST_NEXT(each, link);
        if (each->number != self->made->facts.number)
            continue;
        each->outcome = *outcome;
        client_wake(each->waiter);
        draft_wait_cancel(each);
    }
    if (outcome->code != SCENED_OK && !is_named(self->made) && host->is_listed)
        scene_log(host->scene, SCENED_LOG_WARN, "an automatic version was not saved: %s",
                  outcome->message);
    if (self->holds_commits)
        keeper_release_commits(host->strand->keeper);
    host->drafts.count--;
    memmove(host->drafts.line, host->drafts.line + 1, host->drafts.count * sizeof(void *));
    job_end(&self->base);
}

static void start_next(stage *host) {
    while (host->drafts.count > 0) {
        version_draft *first = host->drafts.line[0];
        if (prepare_draft(first, &first->base.error) == SCENED_OK) {
            job_offload(&first->base, &host->service->workers, write_draft);
            return;
        }
        end_draft(first);
    }
}

static void on_written(job *base) {
    version_draft *self = (version_draft *)base;
    stage *host = stage_hold(self->host);
    version_list *listed = &host->scene->versions;
    stage_wake(host);
    if (base->status == SCENED_OK && !version_list_add(listed, self->made))
        base->status = FAIL_MEMORY(&base->error);
    for (size_t i = 0; base->status == SCENED_OK && i < self->unwanted.count; i++)
        version_list_remove(listed, self->unwanted.items[i]);
    if (base->status == SCENED_OK && is_stored(host))
        host->drafts.awaited = keeper_request(host->strand->keeper);
    host->service->hooks->wake(host->strand, NULL);
    end_draft(self);
    start_next(host);
    stage_release(host);
}

void draft_submit(version_draft *self, draft_wait *wait, client *waiter) {
    stage *host = self->host;
    service *shared = host->service;
    assert(host->drafts.count < MAX_DRAFTS && self->image.is_whole);
    version_facts *facts = &self->made->facts;
    facts->number = ++host->scene->versions.last_number;
    facts->time = shared->unix_time();
    facts->node_count = self->image.nodes.count;
    host->drafts.next_while_editing = shared->now() + host->options->version_interval;
    bool guards_edit = facts->reason == VERSION_REMOVAL || facts->reason == VERSION_RESTORE;
    self->holds_commits = guards_edit && is_stored(host);
    if (self->holds_commits)
        keeper_hold_commits(host->strand->keeper);
    host->drafts.line[host->drafts.count++] = self;
    if (wait)
        draft_wait_begin(wait, waiter);
    if (host->drafts.count == 1)
        start_next(host);
}

// ---- Waiting for drafts ------------------------------------------------------------------------

void draft_wait_begin(draft_wait *self, client *waiter) {
    stage *host = waiter->member.stage;
    assert(!self->waiter);
    if (host->drafts.count == 0)
        return;
    *self = (draft_wait){.waiter = waiter, .number = host->scene->versions.last_number};
    LIST_INSERT_HEAD(&host->drafts.waits, self, link);
}

void draft_wait_cancel(draft_wait *self) {
    if (self->waiter)
        LIST_REMOVE(self, link);
    self->waiter = NULL;
}

// ---- Automatic versions ------------------------------------------------------------------------
//
// They are for people at an editor, whose connections keep a history. A game's own programs,
// scripts and players may change a scene all the time, and cause one only by removing much of it.

bool versions_want_one(const client *author, version_reason *reason) {
    stage *host = author->member.stage;
    size_t removed = host->scene->nodes_dying;
    bool is_person = editor_keeps_history(author->member.editor);
    if ((!is_person && removed < LARGE_REMOVAL) || host->options->version_interval == 0 ||
        host->terms.is_temporary || host->drafts.count == MAX_DRAFTS)
        return false;
    double now = host->service->now();
    bool is_much = removed >= LEAST_REMOVAL && removed * 9 >= host->scene->nodes_alive;
    *reason = VERSION_REMOVAL;
    if (!is_person)
        return is_much && now >= host->drafts.next_for_programs;
    if (is_much || removed >= LARGE_REMOVAL)
        return true;
    *reason = VERSION_EDITING;
    return now >= host->drafts.next_while_editing;
}

void versions_take_automatic(client *author, version_reason reason) {
    stage *host = author->member.stage;
    double now = host->service->now();
    host->drafts.next_while_editing = now + host->options->version_interval;
    if (!editor_keeps_history(author->member.editor))
        host->drafts.next_for_programs = now + PROGRAM_REMOVAL_INTERVAL;
    // An empty scene is not worth going back to, and an embedding program may have a batch open.
    if (host->scene->nodes_alive == 1 || scene_check_at_rest(host->scene) != SCENED_OK)
        return;
    version_draft *draft = draft_create(author, reason, NULL);
    if (draft && image_take_scene(&draft->image, host->scene)) {
        draft_submit(draft, NULL, NULL);
        return;
    }
    draft_discard(draft);
    scene_log(host->scene, SCENED_LOG_WARN, "an automatic version was not saved: out of memory");
}
