#include "client/scenectl/print.h"

#include "client/scenectl/tool.h"
#include "protocol/json_write.h"

#include <stdlib.h>
#include <unistr.h>

/// Control characters, line separators, and the marks that reverse the text after them.
static bool steers_terminal(ucs4_t character) {
    return character < 0x20 || (character >= 0x7F && character < 0xA0) ||
           (character >= 0x2028 && character <= 0x202E) ||
           (character >= 0x2066 && character <= 0x2069);
}

void print_text(FILE *out, const char *text) {
    const char *run = text, *end = text + strlen(text);
    while (text < end) {
        ucs4_t character = (unsigned char)*text;
        int size = character < 0x80
                       ? 1
                       : u8_mbtouc(&character, (const uint8_t *)text, (size_t)(end - text));
        if (steers_terminal(character) || character == 0xFFFD) { // The latter stands for bad UTF-8.
            fwrite(run, 1, (size_t)(text - run), out);
            fprintf(out, "\\u%04x", character);
            run = text + size;
        }
        text += size;
    }
    fwrite(run, 1, (size_t)(end - run), out);
}

void print_line(FILE *out, const char *text) {
    print_text(out, text);
    fputc('\n', out);
}

char *json_text(const cJSON *value) {
    buffer text = {0};
    json_write_value(&text, value);
    return must(buffer_text(&text) ? text.data : NULL);
}

cJSON *must_parse(const char *text) {
    cJSON *value;
    json_parse(text, strlen(text), &value, NULL);
    return must(value);
}

void print_value(const cJSON *value) {
    if (cJSON_IsString(value) && value->valuestring[0]) {
        print_text(stdout, value->valuestring);
        return;
    }
    char *text = json_text(value);
    print_text(stdout, text);
    free(text);
}

void print_field(const cJSON *member) {
    fputs("  ", stdout);
    print_text(stdout, member->string);
    putchar('=');
    print_value(member);
}

const char *text_at(const cJSON *object, const char *key) {
    const char *text = cJSON_GetStringValue(json_get(object, key));
    return text ? text : "";
}

double number_at(const cJSON *object, const char *key) {
    const cJSON *value = json_get(object, key);
    return cJSON_IsNumber(value) ? value->valuedouble : 0;
}
