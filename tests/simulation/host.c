#include "tests/simulation/host.h"

#include "server/scene/scene.h"
#include "server/service/login.h"
#include "server/session/lobby.h"

#include <errno.h>
#include <ftw.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

static lobby server;
static char folder[256];
static uint64_t starts;
static bool is_disk_broken;
static job_queue jobs = TAILQ_HEAD_INITIALIZER(jobs);

// A crash here is that of a process, which loses nothing that was written. SQLite finds these two
// before the C library's.
SCENED_API int fsync(int fd) {
    errno = EIO;
    return fd < 0 || is_disk_broken ? -1 : 0;
}

SCENED_API int fdatasync(int fildes) {
    return fsync(fildes);
}

static double now(void) {
    return model.now;
}

static double unix_time(void) {
    return 1e9 + model.now;
}

static void ignore_wake(void *owner) {
}

static void start_job(void *owner, job *wanted) {
    TAILQ_INSERT_TAIL(&jobs, wanted, link);
}

static void run_job(void *owner) {
    job *first = TAILQ_FIRST(&jobs);
    if (!first)
        return;
    TAILQ_REMOVE(&jobs, first, link);
    job_run(first);
    job_return(first);
}

static void hear_log(void *user_data, scened_log_level level, const char *message) {
    CHECK(level != SCENED_LOG_ERROR || (is_disk_broken && strstr(message, "cannot save")),
          "the server logged an error: %s", message);
}

// ---- Files -------------------------------------------------------------------------------------

/// It lasts for the next few calls.
static const char *path_of(const char *name) {
    static char paths[8][512];
    static size_t turn;
    char *path = paths[turn++ % LENGTH(paths)];
    (void)snprintf(path, sizeof *paths, "%s/%s", folder, name);
    return path;
}

static void write_file(const char *name, const void *bytes, size_t size) {
    FILE *file = fopen(path_of(name), "wb");
    CHECK(file && fwrite(bytes ? bytes : "", 1, size, file) == size && fclose(file) == 0,
          "cannot write %s", name);
}

static buffer read_file(const char *name) {
    buffer bytes = {0};
    FILE *file = fopen(path_of(name), "rb");
    CHECK(file, "cannot read %s", name);
    for (size_t size; (size = fread(buffer_reserve(&bytes, 1 << 16), 1, 1 << 16, file));)
        bytes.size += size;
    (void)fclose(file);
    return bytes;
}

static void write_tokens(void) {
    buffer text = {0};
    for (const token *each = file_tokens; each < file_tokens + LENGTH(file_tokens); each++) {
        append(&text, "%s %s", each->text, role_words[each->role]);
        for (size_t i = 0, count = 0; i < SCENE_COUNT && each->scenes != EVERY_SCENE; i++)
            if (each->scenes & BIT(i))
                append(&text, "%c%s", count++ ? ',' : ' ', model.scenes[i].name);
        append(&text, "\n");
    }
    write_file("tokens", text.data, text.size);
    buffer_free(&text);
}

static int remove_entry(const char *path, const struct stat *about, int kind, struct FTW *walk) {
    return remove(path);
}

// ---- Starting and stopping ---------------------------------------------------------------------

static void start(void) {
    const setup *chosen = &model.setup;
    scened_server_options options = scened_default_server_options();
    options.clock = SCENED_CLOCK_MANUAL;
    options.tick_rate = TICK_RATE;
    options.assets = path_of("assets");
    options.scripts = path_of("scripts");
    options.allow_upload = true;
    options.data = chosen->has_data ? path_of("data") : NULL;
    options.tokens = chosen->has_tokens ? path_of("tokens") : NULL;
    options.guests = chosen->guests;
    options.scene.max_nodes = chosen->max_nodes;
    options.scene.max_depth = chosen->max_depth;
    options.scene.max_name = MAX_NAME;
    options.max_history = chosen->max_history;
    options.version_interval = chosen->has_automatic_versions ? 5 : 0;
    options.max_batch = MAX_BATCH;
    options.max_scenes = MAX_SCENES;
    options.hello_timeout = HELLO_TIMEOUT;
    options.max_player_line = options.max_line;
    options.max_command_rate = 0;
    options.max_failed_logins = 1e6;
    options.log = hear_log;

    scened_error error;
    job_runner runner = {start_job, run_job, NULL};
    lobby_setup driving = {.now = now,
                           .unix_time = unix_time,
                           .epoch = ++starts,
                           .workers = runner,
                           .writer = runner,
                           .driver = {ignore_wake, ignore_wake, NULL}};
    CHECK(lobby_init(&server, &options, &driving, &error) == SCENED_OK, "%s", error.message);
    host_turn();
    host_turn();
}

static void stop(void) {
    lobby_abandon_sessions(&server);
    while (!TAILQ_EMPTY(&jobs) || job_inbox_collect(&server.hub.strand.inbox, false))
        run_job(NULL);
    lobby_free(&server);
}

void host_begin(void) {
    const char *parent = getenv("TMPDIR");
    (void)snprintf(folder, sizeof folder, "%s/scened-simulation-XXXXXX", parent ? parent : "/tmp");
    CHECK(mkdtemp(folder) && mkdir(path_of("assets"), 0700) == 0, "cannot make %s", folder);
    for (size_t i = 0; i < LENGTH(first_assets); i++) {
        char name[64];
        (void)snprintf(name, sizeof name, "assets/%s", first_assets[i].name);
        write_file(name, first_assets[i].content, strlen(first_assets[i].content));
    }
    CHECK(mkdir(path_of("scripts"), 0700) == 0, "cannot make a folder for scripts");
    write_file("scripts/critter.lua", critter_script, strlen(critter_script));
    write_tokens();
    starts = 0;
    start();
}

void host_end(void) {
    stop();
    nftw(folder, remove_entry, 8, FTW_DEPTH | FTW_PHYS);
}

void host_restart(bool has_crashed, void (*close_links)(void)) {
    const char *const files[] = {"data/scened.db", "data/scened.db-wal", "data/scened.receipt"};
    buffer contents[LENGTH(files)];
    size_t count = has_crashed && model.setup.has_data ? LENGTH(files) : 0;
    for (size_t i = 0; i < count; i++)
        contents[i] = read_file(files[i]);
    close_links();
    stop();
    for (size_t i = 0; i < count; i++) {
        write_file(files[i], contents[i].data, contents[i].size);
        buffer_free(&contents[i]);
    }
    start();
}

// ---- Running -----------------------------------------------------------------------------------

void host_turn(void) {
    run_job(NULL);
    hub_run(&server.hub, model.now);
    hub_save(&server.hub);
}

bool host_is_mid_command(void) {
    const client *each;
    TAILQ_FOREACH (each, &server.service.clients, in_service)
        if (((const session *)each)->call.job)
            return true;
    return false;
}

static bool has_ready_session(void) {
    const client *each;
    TAILQ_FOREACH (each, &server.service.clients, in_service)
        if (hub_is_ready((const session *)each))
            return true;
    return false;
}

void host_start_command(void) {
    while (has_ready_session() && !host_is_mid_command())
        host_turn();
}

void host_break_disk(bool is_broken) {
    is_disk_broken = is_broken;
}

bool host_cannot_save(void) {
    return store_check(server.service.store, NULL) != SCENED_OK;
}

scened_link *host_connect(uint64_t *client) {
    scened_link *link;
    scened_error error;
    CHECK(link_open(&server.hub, &link, &error) == SCENED_OK, "%s", error.message);
    *client = server.service.last_client_id;
    return link;
}

scened_scene *host_scene(const char *name) {
    const stage *found = stage_find(&server.service, name);
    return found ? found->scene : NULL;
}

size_t host_room_taken(const char *name) {
    return host_scene(name)->nodes_alive;
}

scened_id host_next_id(const char *name) {
    return host_scene(name)->next_id;
}

cJSON *host_link(const char *name, scened_id id) {
    buffer text = {0};
    buffer_append_char(&text, '{');
    if (scened_exists(host_scene(name), id))
        node_fields_write(&text, host_scene(name), id, LINK_FIELDS, SCENED_SEES_ALL);
    buffer_append_char(&text, '}');
    cJSON *fields = cJSON_Parse(buffer_text(&text));
    buffer_free(&text);
    return fields;
}

void host_check_baselines(const char *name) {
    const stage *found = stage_find(&server.service, name);
    stream_check(found->frames);
}
