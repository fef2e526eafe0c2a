// Runs one command and lays out its reply.
#include "client/scenectl/print.h"
#include "client/scenectl/tool.h"

#include <string.h>

static void print_member(const cJSON *member) {
    print_text(stdout, member->string);
    putchar(':');
    if (cJSON_IsArray(member) && cJSON_IsObject(member->child)) {
        const cJSON *item;
        cJSON_ArrayForEach (item, member) {
            fputs("\n  ", stdout);
            print_value(item);
        }
    } else {
        putchar(' ');
        print_value(member);
    }
    putchar('\n');
}

outcome print_reply(const tool *self) {
    if (self->wants_json) {
        print_line(stdout, self->reply_text);
        return DONE;
    }
    const cJSON *member;
    cJSON_ArrayForEach (member, self->reply)
        if (strcmp(member->string, "ok") != 0)
            print_member(member);
    if (cJSON_GetArraySize(self->reply) == 1)
        puts("ok");
    return DONE;
}

outcome show_reply(tool *self) {
    PROCEED(tool_call(self, self->request));
    return print_reply(self);
}

outcome show_passing(tool *self) {
    PROCEED(show_reply(self));
    return self->should_hold ? DONE
                             : complain(DONE, "that ends with this connection: --hold keeps it");
}

outcome show_history(tool *self) {
    return complain(MISUSED, "each connection has its own history, so %s belongs in a run script",
                    text_at(self->request, "cmd"));
}

outcome show_use(tool *self) {
    (void)self;
    return complain(MISUSED,
                    "use would end with this connection: give --scene, or set SCENED_SCENE");
}

static void print_row(const char *name, const char *text) {
    enum {
        NAME_WIDTH = 14,
    };
    size_t size = strlen(name);
    fputs("  ", stdout);
    print_text(stdout, name);
    printf("%*s", size < NAME_WIDTH ? (int)(NAME_WIDTH - size) : 1, "");
    print_text(stdout, text);
}

static void print_command(const cJSON *command) {
    print_line(stdout, text_at(command, "summary"));
    const cJSON *fields = json_get(command, "fields"), *field;
    cJSON_ArrayForEach (field, fields) {
        if (field == fields->child)
            putchar('\n');
        print_row(text_at(field, "name"), text_at(field, "type"));
        puts(cJSON_IsTrue(json_get(field, "required")) ? " (required)" : "");
        print_row("", text_at(field, "summary"));
        putchar('\n');
    }
    if (text_at(command, "reply")[0]) {
        fputs("\nReply: ", stdout);
        print_line(stdout, text_at(command, "reply"));
    }
}

outcome show_help(tool *self) {
    if (self->wants_json)
        return show_reply(self);
    PROCEED(tool_call(self, self->request));
    const cJSON *commands = json_get(self->reply, "commands"), *command;
    if (json_get(self->request, "command")) {
        print_command(cJSON_GetArrayItem(commands, 0));
        return DONE;
    }
    puts("The server's commands:");
    cJSON_ArrayForEach (command, commands) {
        print_row(text_at(command, "name"), text_at(command, "summary"));
        putchar('\n');
    }
    puts("\n`scenectl help COMMAND` gives its fields. `scenectl --help` tells of watch, top, "
         "save, upload and run.");
    return DONE;
}
