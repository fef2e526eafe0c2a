#include "client/scenectl/expect.h"

#include "protocol/json_read.h"
#include "protocol/json_write.h"

#include <math.h>

static bool members_match(const cJSON *expected, const cJSON *came, double tolerance,
                          mismatch *found) {
    size_t length = found->path.size;
    const cJSON *member;
    cJSON_ArrayForEach (member, expected) {
        buffer_append_text(&found->path, length ? "." : "");
        buffer_append_text(&found->path, member->string);
        if (!expect_matches(member, json_get(came, member->string), tolerance, found))
            return false;
        found->path.size = length;
    }
    return true;
}

static bool items_match(const cJSON *expected, const cJSON *came, double tolerance,
                        mismatch *found) {
    size_t length = found->path.size;
    int64_t index = 0;
    for (expected = expected->child, came = came->child; expected && came;
         expected = expected->next, came = came->next) {
        buffer_append_char(&found->path, '[');
        json_write_int(&found->path, index++);
        buffer_append_char(&found->path, ']');
        if (!expect_matches(expected, came, tolerance, found))
            return false;
        found->path.size = length;
    }
    return true;
}

bool expect_matches(const cJSON *expected, const cJSON *came, double tolerance, mismatch *found) {
    found->expected = expected;
    found->came = came;
    if (!came || came->type != expected->type)
        return false;
    if (cJSON_IsObject(expected))
        return members_match(expected, came, tolerance, found);
    if (cJSON_IsArray(expected))
        return cJSON_GetArraySize(expected) == cJSON_GetArraySize(came) &&
               items_match(expected, came, tolerance, found);
    if (cJSON_IsNumber(expected))
        return fabs(expected->valuedouble - came->valuedouble) <= tolerance;
    return !cJSON_IsString(expected) || strcmp(expected->valuestring, came->valuestring) == 0;
}
