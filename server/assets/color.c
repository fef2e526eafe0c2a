#include "server/assets/color.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

static bool read_hex(const char *text, uint64_t *packed) {
    size_t digits = text && text[0] == '#' ? strspn(text + 1, "0123456789abcdefABCDEF") : 0;
    if ((digits != 3 && digits != 6) || text[1 + digits])
        return false;
    uint64_t read = strtoul(text + 1, NULL, 16);
    *packed = digits == 6 ? read : ((read & 0xF00) << 8 | (read & 0xF0) << 4 | (read & 0xF)) * 0x11;
    return true;
}

bool color_read(const cJSON *value, double linear[3]) {
    double listed[4];
    if (json_to_numbers(value, listed, 4) >= 3) {
        for (size_t i = 0; i < 3; i++)
            linear[i] = fmin(fmax(listed[i], 0), 1);
        return true;
    }
    uint64_t packed;
    if (!json_to_uint(value, 0xFFFFFF, &packed) && !read_hex(cJSON_GetStringValue(value), &packed))
        return false;
    for (size_t i = 0; i < 3; i++) {
        double encoded = (double)(packed >> (16 - 8 * i) & 0xFF) / 255;
        linear[i] = encoded <= 0.04045 ? encoded / 12.92 : pow((encoded + 0.055) / 1.055, 2.4);
    }
    return true;
}
