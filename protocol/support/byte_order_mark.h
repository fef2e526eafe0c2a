// Some editors put these bytes before UTF-8 text. Every reader of users' text skips them.
#ifndef PROTOCOL_SUPPORT_BYTE_ORDER_MARK_H
#define PROTOCOL_SUPPORT_BYTE_ORDER_MARK_H

#include <string.h>

#define BYTE_ORDER_MARK "\xEF\xBB\xBF"

/// How many of the `size` bytes at `text` are a leading mark: 3 or 0.
static inline size_t byte_order_mark_size(const void *text, size_t size) {
    const size_t length = sizeof BYTE_ORDER_MARK - 1;
    return size >= length && memcmp(text, BYTE_ORDER_MARK, length) == 0 ? length : 0;
}

#endif
