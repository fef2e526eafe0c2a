// The constants of binary and packed frames. docs/formats.md describes the format.
#ifndef PROTOCOL_FRAME_FORMAT_H
#define PROTOCOL_FRAME_FORMAT_H

#include <stdint.h>

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "numbers are copied to the wire as is");

enum {
    FRAME_MARKER = 0xFF,
    FRAME_PREFIX_SIZE = 5, ///< The marker and the length.
};

enum frame_flag {
    FRAME_RESET = 1,
    FRAME_PAUSED = 2,
    FRAME_MORE = 4,
    FRAME_LOCAL = 8,
    FRAME_PACKED = 16,
};

typedef enum frame_section {
    SECTION_PRECISION = 1,
    SECTION_ADDED,
    SECTION_CHANGED,
    SECTION_REMOVED,
    SECTION_LEFT,
    SECTION_TRANSFORMS,
    SECTION_TELEPORTED,
    SECTION_CAMERA,
} frame_section;

// The three fields of a transform's head byte.
enum position_form {
    POSITION_SAME,
    POSITION_DELTA_8,
    POSITION_DELTA_10,
    POSITION_DELTA_16,
    POSITION_STEPS,
    POSITION_RAW,
};

enum rotation_form {
    ROTATION_SAME,
    ROTATION_AXES,
    ROTATION_QUAT = 4, ///< Plus the index of the component that is left out.
};

enum scale_form {
    SCALE_SAME,
    SCALE_ONE,
    SCALE_UNIFORM,
    SCALE_EACH,
};

enum {
    ROTATION_FORM_SHIFT = 3,
    SCALE_FORM_SHIFT = 6,
    QUAT_DIGITS = 1625, ///< The largest base of which three digits fit in 32 bits.
    QUAT_ZERO_DIGIT = 812,
};

/// What follows the id in a packed record.
enum packed_kind {
    PACKED_PREDICTED,
    PACKED_TURNED, ///< Predicted, with another component of the rotation left out.
    PACKED_SCALED, ///< The same, and a new scale.
    PACKED_WHOLE,
};

enum {
    PACKED_KIND_BITS = 2,
    LEFT_OUT_BITS = 2,
    SCALE_FORM_BITS = 2,
    STATED_ORDER = 3, ///< Of the codes for the speeds and levels in a whole record.
};

#define MAX_POSITION_STEPS ((int64_t)1 << 50)

#endif
