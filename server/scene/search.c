// Searches: which nodes meet a query. Nothing is indexed, so a search tries each node of a subtree.
//
// Trying one takes time in proportion to what it has, whatever the query. For that, a pattern never
// backtracks. It keeps the set of all the places in it that the name so far can have reached, and
// each character moves the whole set on with a shift and two masks.
#include "server/scene/search.h"

#include "protocol/json_write.h"
#include "server/scene/internal.h"

#include <unicase.h>
#include <unistr.h>

enum {
    ASCII_COUNT = 128,

    // What adds to a search's `work`.
    WORK_PER_NODE = 20,
    WORK_PER_CHARACTER = 8,
    WORK_PER_PROP = 50,
    WORK_PER_PARSED_BYTE = 30,
    WORK_PER_ANCESTOR = 20,
};

// ---- Patterns ----------------------------------------------------------------------------------

typedef struct pattern_letter {
    ucs4_t code;
    place_set leads_to;
} pattern_letter;

struct name_pattern {
    size_t end;                   ///< The place at which it has matched.
    place_set stars;              ///< Any character may stay in these,
    place_set marks;              ///< and may lead to these, which follow a `?`.
    place_set ascii[ASCII_COUNT]; ///< Where else each character leads.
    size_t other_count;
    pattern_letter others[]; ///< By code.
};

static void add_place(place_set *places, size_t place) {
    places->words[place / 64] |= (uint64_t)1 << place % 64;
}

/// Reads one character, in lower case. Going by way of the capital unites forms such as ς and σ.
static ucs4_t take_character(const char **text) {
    ucs4_t code = (unsigned char)**text;
    if (code < ASCII_COUNT) {
        ++*text;
        return code >= 'A' && code <= 'Z' ? code - 'A' + 'a' : code;
    }
    *text = (const char *)u8_next(&code, (const uint8_t *)*text);
    assert(*text && "names and patterns are UTF-8");
    return uc_tolower(uc_toupper(code));
}

/// The index of the first of the pattern's other letters that is not below `code`.
static size_t letter_index(const name_pattern *self, ucs4_t code) {
    size_t low = 0, high = self->other_count;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (self->others[middle].code < code)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

static place_set *obtain_letter(name_pattern *self, ucs4_t code) {
    if (code < ASCII_COUNT)
        return &self->ascii[code];
    size_t index = letter_index(self, code);
    pattern_letter *letter = &self->others[index];
    if (index == self->other_count || letter->code != code) {
        memmove(letter + 1, letter, (self->other_count++ - index) * sizeof *letter);
        *letter = (pattern_letter){.code = code};
    }
    return &letter->leads_to;
}

static const place_set *find_letter(const name_pattern *self, ucs4_t code) {
    static const place_set nowhere = {0};
    if (code < ASCII_COUNT)
        return &self->ascii[code];
    size_t index = letter_index(self, code);
    return index < self->other_count && self->others[index].code == code
               ? &self->others[index].leads_to
               : &nowhere;
}

static scened_status read_pattern(node_search *self, const char *text) {
    TRY(scene_check_utf8(self->scene, "pattern", text));
    size_t length = u8_mbsnlen((const uint8_t *)text, strlen(text));
    if (length > MAX_PATTERN)
        return FAIL(&self->scene->error, SCENED_LIMIT,
                    "\"match\" has %zu characters, and the most is %d", length, MAX_PATTERN);
    name_pattern *made = self->pattern = calloc(1, sizeof *made + length * sizeof(pattern_letter));
    if (!made)
        return FAIL_MEMORY(&self->scene->error);
    while (*text) {
        ucs4_t code = take_character(&text);
        if (code == '*')
            add_place(&made->stars, made->end);
        else
            add_place(code == '?' ? &made->marks : obtain_letter(made, code), ++made->end);
    }
    return SCENED_OK;
}

static bool matches_pattern(node_search *self, const char *name) {
    const name_pattern *pattern = self->pattern;
    size_t word_count = pattern->end / 64 + 1;
    place_set reached = {{1}};
    for (uint64_t any = 1; *name && any; self->work += WORK_PER_CHARACTER) {
        const place_set *letter = find_letter(pattern, take_character(&name));
        uint64_t carry = any = 0;
        for (size_t i = 0; i < word_count; i++) {
            uint64_t old = reached.words[i];
            uint64_t moved = (old << 1 | carry) & (letter->words[i] | pattern->marks.words[i]);
            any |= reached.words[i] = moved | (old & pattern->stars.words[i]);
            carry = old >> 63;
        }
    }
    return reached.words[pattern->end / 64] >> pattern->end % 64 & 1;
}

// ---- Props -------------------------------------------------------------------------------------

static void write_sorted(buffer *out, const cJSON *value);

static int compare_keys(const void *a, const void *b) {
    return strcmp((*(const cJSON *const *)a)->string, (*(const cJSON *const *)b)->string);
}

static void write_sorted_members(buffer *out, const cJSON *object) {
    ARRAY(const cJSON *) members = {0};
    for (const cJSON *each = object->child; each; each = each->next)
        out->failed |= !ARRAY_PUSH(members, each);
    if (members.count > 1)
        qsort(members.items, members.count, sizeof(const cJSON *), compare_keys);
    for (size_t i = 0; i < members.count; i++) {
        json_write_member(out, members.items[i]->string);
        write_sorted(out, members.items[i]);
    }
    free(members.items);
}

/// Equal values get the same text, whatever the order of their keys.
static void write_sorted(buffer *out, const cJSON *value) {
    if (cJSON_IsObject(value)) {
        buffer_append_char(out, '{');
        write_sorted_members(out, value);
        buffer_append_char(out, '}');
    } else if (cJSON_IsArray(value)) {
        buffer_append_char(out, '[');
        for (const cJSON *each = value->child; each; each = each->next) {
            buffer_append_text(out, each == value->child ? "" : ",");
            write_sorted(out, each);
        }
        buffer_append_char(out, ']');
    } else {
        json_write_value(out, value);
    }
}

static scened_status list_props(node_search *self, const cJSON *object) {
    scened_error *error = &self->scene->error;
    if (!cJSON_IsObject(object))
        return FAIL(error, SCENED_INVALID_ARGUMENT, "it must be an object, not %s",
                    json_kind(object));
    if (cJSON_GetArraySize(object) > MAX_SEARCHED_PROPS)
        return FAIL(error, SCENED_LIMIT, "it has more than %d keys", MAX_SEARCHED_PROPS);
    for (const cJSON *each = object->child; each; each = each->next) {
        buffer_append(&self->props, each->string, strlen(each->string) + 1);
        write_sorted(&self->props, each);
        buffer_append_char(&self->props, '\0');
    }
    return self->props.failed ? FAIL_MEMORY(error) : SCENED_OK;
}

static scened_status read_props(node_search *self, const char *json) {
    cJSON *object;
    scened_status status = json_parse_value(json, &object, &self->scene->error);
    if (status == SCENED_OK)
        status = list_props(self, object);
    cJSON_Delete(object);
    return status ? error_add_context(&self->scene->error, "\"props\"") : SCENED_OK;
}

/// A node keeps the keys inside a prop in the order that it was given them.
static bool is_same_once_sorted(node_search *self, const char *own, const char *wanted) {
    size_t size = strlen(wanted);
    if (!strchr(wanted, '{') || strnlen(own, size + 1) != size)
        return false;
    self->work += size * WORK_PER_PARSED_BYTE;
    cJSON *value;
    buffer sorted = {0};
    if (json_parse_value(own, &value, &self->scene->error) == SCENED_OK)
        write_sorted(&sorted, value);
    const char *text = value ? buffer_text(&sorted) : NULL;
    bool is_same = text && strcmp(text, wanted) == 0;
    self->lacks_memory |= !text;
    buffer_free(&sorted);
    cJSON_Delete(value);
    return is_same;
}

static bool matches_props(node_search *self, scened_id node) {
    for (size_t at = 0; at < self->props.size;) {
        const char *key = self->props.data + at, *wanted = key + strlen(key) + 1, *own = NULL;
        size_t size = (size_t)(wanted - key) + strlen(wanted) + 1;
        at += size;
        self->work += WORK_PER_PROP + size;
        scened_get_prop(self->scene, node, key, &own);
        if (strcmp(own ? own : "null", wanted) != 0 &&
            !(own && is_same_once_sorted(self, own, wanted)))
            return false;
    }
    return true;
}

// ---- Regions and behaviors ---------------------------------------------------------------------

static scened_status read_region(node_search *self, const scened_query *query) {
    scened_error *error = &self->scene->error;
    if (query->box) {
        scened_box box = self->box = *query->box;
        if (!(box.min.x <= box.max.x && box.min.y <= box.max.y && box.min.z <= box.max.z))
            return FAIL(error, SCENED_INVALID_ARGUMENT,
                        "each minimum of \"box\" must be at most its maximum");
        self->has_box = true;
    }
    if (query->center) {
        if (!vec3_is_finite(*query->center))
            return FAIL(error, SCENED_INVALID_ARGUMENT, "the center is not finite");
        if (!(query->radius >= 0))
            return FAIL(error, SCENED_INVALID_ARGUMENT, "\"radius\" must not be negative");
        self->has_ball = true;
        self->center = *query->center;
        self->radius = query->radius;
    }
    return SCENED_OK;
}

static bool is_in_region(node_search *self, slot node) {
    node_storage *nodes = &self->scene->nodes;
    self->work += (size_t)WORK_PER_ANCESTOR * (nodes->dirty.count ? node_depth(nodes, node) : 1);
    scened_vec3 at = node_world(nodes, node).origin, min = self->box.min, max = self->box.max;
    if (self->has_box && !(at.x >= min.x && at.y >= min.y && at.z >= min.z && at.x <= max.x &&
                           at.y <= max.y && at.z <= max.z))
        return false;
    return !self->has_ball || vec3_length(vec3_sub(at, self->center)) <= self->radius;
}

static bool has_behavior(const node_storage *nodes, slot node, const char *name) {
    const part *list = part_of(nodes, node, PART_BEHAVIORS);
    for (size_t i = 0; i < part_count(list); i++)
        if (strcmp(attachment_at(list, i)->given->name, name) == 0)
            return true;
    return false;
}

// ---- Searches ----------------------------------------------------------------------------------

scened_status search_begin(node_search *self, scened_scene *scene, const scened_query *query) {
    REQUIRE(scene, query);
    *self = (node_search){.scene = scene,
                          .seen_by = query->seen_by,
                          .name = query->name,
                          .type = query->type,
                          .group = query->group,
                          .behavior = query->behavior};
    if (!query->detached) {
        slot top;
        self->top = query->under ? query->under : SCENED_ROOT;
        TRY(find_to_read(scene, self->top, &top));
    }
    if (query->match)
        TRY(read_pattern(self, query->match));
    if (query->props)
        TRY(read_props(self, query->props));
    return read_region(self, query);
}

bool search_keep_texts(node_search *self) {
    const char **texts[] = {&self->name, &self->type, &self->group, &self->behavior};
    size_t size = 1;
    for (size_t i = 0; i < COUNT_OF(texts); i++)
        size += *texts[i] ? strlen(*texts[i]) + 1 : 0;
    char *room = self->kept_texts = malloc(size);
    for (size_t i = 0; room && i < COUNT_OF(texts); i++) {
        const char *given = *texts[i];
        *texts[i] = given ? room : NULL;
        room = given ? stpcpy(room, given) + 1 : room;
    }
    return room;
}

void search_free(node_search *self) {
    free(self->kept_texts);
    free(self->pattern);
    buffer_free(&self->props);
}

/// The first from `node` on among the tops of detached subtrees that can be seen.
static slot first_seen_top(const node_search *self, slot node) {
    while (node && !audience_admits(&self->scene->nodes, node, self->seen_by))
        node = sibling_after(&self->scene->nodes, node);
    return node;
}

slot search_first(const node_search *self) {
    const node_storage *nodes = &self->scene->nodes;
    if (!self->top)
        return first_seen_top(self, first_child(nodes, NO_SLOT));
    slot top = slot_of(nodes, self->top);
    return audience_reaches(nodes, top, self->seen_by) ? search_next(self, top) : NO_SLOT;
}

slot search_next(const node_search *self, slot node) {
    const node_storage *nodes = &self->scene->nodes;
    return self->top ? audience_walk(nodes, slot_of(nodes, self->top), node,
                                     audience_client(self->scene, self->seen_by))
                     : first_seen_top(self, sibling_after(nodes, node));
}

bool search_matches(node_search *self, slot node) {
    const node_storage *nodes = &self->scene->nodes;
    self->work += WORK_PER_NODE;
    return (!self->name || strcmp(node_name(nodes, node), self->name) == 0) &&
           (!self->type || strcmp(node_type(nodes, node), self->type) == 0) &&
           (!self->group || node_in_group(nodes, node, self->group)) &&
           (!self->behavior || has_behavior(nodes, node, self->behavior)) &&
           (!self->pattern || matches_pattern(self, node_name(nodes, node))) &&
           matches_props(self, node_id(nodes, node)) &&
           (!(self->has_box || self->has_ball) || is_in_region(self, node));
}

bool search_covers(node_search *self, slot node) {
    const node_storage *nodes = &self->scene->nodes;
    self->work += (size_t)WORK_PER_ANCESTOR * node_depth(nodes, node);
    slot above = node_parent(nodes, node);
    while (self->top && above && node_id(nodes, above) != self->top)
        above = node_parent(nodes, above);
    return node_id(nodes, above) == self->top &&
           audience_reaches(nodes, node, audience_client(self->scene, self->seen_by));
}

// ---- All at once -------------------------------------------------------------------------------

/// The first match from `node` on, or NO_SLOT.
static slot next_match(node_search *self, slot node) {
    while (node && !search_matches(self, node))
        node = search_next(self, node);
    return node;
}

static scened_status end_search(node_search *self, scened_status status) {
    search_free(self);
    return self->lacks_memory ? FAIL_MEMORY(&self->scene->error) : status;
}

scened_status scened_find_all(scened_scene *scene, const scened_query *query,
                              scened_id_list *found) {
    REQUIRE(scene, found);
    node_search search = {0};
    scened_status status = search_begin(&search, scene, query);
    id_array matches = {0};
    for (slot node = status == SCENED_OK ? search_first(&search) : NO_SLOT;
         !search.lacks_memory && (node = next_match(&search, node));
         node = search_next(&search, node))
        search.lacks_memory |= !ARRAY_PUSH(matches, node_id(&scene->nodes, node));
    status = end_search(&search, status);
    if (status != SCENED_OK) {
        free(matches.items);
        return status;
    }
    free(found->ids);
    *found = (scened_id_list){matches.items, matches.count, matches.capacity};
    return SCENED_OK;
}

scened_status scened_find_first(scened_scene *scene, const scened_query *query, scened_id *found) {
    REQUIRE(scene, found);
    node_search search = {0};
    scened_status status = search_begin(&search, scene, query);
    slot first = status == SCENED_OK ? next_match(&search, search_first(&search)) : NO_SLOT;
    TRY(end_search(&search, status));
    *found = node_id(&scene->nodes, first);
    return SCENED_OK;
}
