#include "client/replica/binary_pose.h"

#include "protocol/frame_format.h"

static void read_deltas(byte_reader *in, unsigned form, int64_t steps[3]) {
    if (form == POSITION_DELTA_8) {
        int8_t deltas[3];
        bytes_read(in, deltas, sizeof deltas);
        for (int i = 0; i < 3; i++)
            steps[i] += deltas[i];
    } else if (form == POSITION_DELTA_10) {
        uint32_t fields = bytes_u32(in);
        for (int i = 0; i < 3; i++)
            steps[i] += (int64_t)(fields >> 10 * i & 1023) - 512;
    } else {
        int16_t deltas[3];
        bytes_read(in, deltas, sizeof deltas);
        for (int i = 0; i < 3; i++)
            steps[i] += deltas[i];
    }
}

static const char *read_position(byte_reader *in, unsigned form, double precision,
                                 quantized_pose *quantized, scened_vec3 *origin) {
    int64_t *steps = quantized->steps;
    if (form == POSITION_SAME)
        return NULL;
    if (form > POSITION_RAW)
        return "has an unknown form of position";
    if (form == POSITION_RAW) {
        bytes_read(in, origin, sizeof *origin);
        quantized->has_steps = false;
        return vec3_is_finite(*origin) ? NULL : "has a position that is not finite";
    }
    if (form == POSITION_STEPS) {
        for (int i = 0; i < 3; i++)
            steps[i] = bytes_signed(in);
        quantized->has_steps = true;
    } else if (quantized->has_steps) {
        read_deltas(in, form, steps);
    } else {
        return "adds to steps that were never sent";
    }
    // Rounding to a step can take the largest double just over the edge.
    *origin = (scened_vec3){clamp_finite((double)steps[0] * precision),
                            clamp_finite((double)steps[1] * precision),
                            clamp_finite((double)steps[2] * precision)};
    return NULL;
}

static const char *read_axes(byte_reader *in, basis *axes) {
    float n[3][3];
    bytes_read(in, n, sizeof n);
    *axes = (basis){vec3_from_floats(n[0]), vec3_from_floats(n[1]), vec3_from_floats(n[2])};
    return vec3_is_finite(axes->x) && vec3_is_finite(axes->y) && vec3_is_finite(axes->z)
               ? NULL
               : "has axes that are not finite";
}

static const char *read_scale(byte_reader *in, unsigned form, float scale[3]) {
    if (form == SCALE_SAME)
        return NULL;
    if (form == SCALE_EACH) {
        bytes_read(in, scale, 3 * sizeof *scale);
    } else {
        scale[0] = 1;
        if (form == SCALE_UNIFORM)
            bytes_read(in, scale, sizeof *scale);
        scale[2] = scale[1] = scale[0];
    }
    return vec3_is_finite(vec3_from_floats(scale)) ? NULL : "has a scale that is not finite";
}

static double component(uint32_t digit) {
    return ((double)digit - QUAT_ZERO_DIGIT) * (1 / (QUAT_ZERO_DIGIT * M_SQRT2));
}

static const char *compose(const quantized_pose *quantized, basis *axes) {
    uint32_t digits = quantized->digits, last = digits / QUAT_DIGITS / QUAT_DIGITS;
    double a = component(digits % QUAT_DIGITS), b = component(digits / QUAT_DIGITS % QUAT_DIGITS);
    double c = component(last);
    double rest = 1 - a * a - b * b - c * c, d = rest > 0 ? sqrt(rest) : 0;
    const scened_quat choices[4] = {{d, a, b, c}, {a, d, b, c}, {a, b, d, c}, {a, b, c, d}};
    *axes = basis_compose(choices[quantized->rotation_form - ROTATION_QUAT],
                          vec3_from_floats(quantized->scale));
    return last < QUAT_DIGITS ? NULL : "has a rotation that is out of range";
}

const char *replica_decode_pose(byte_reader *in, double precision, bool is_first,
                                quantized_pose *quantized, affine *pose) {
    unsigned head = bytes_u8(in), position = head & 7;
    unsigned rotation = head >> ROTATION_FORM_SHIFT & 7, scale = head >> SCALE_FORM_SHIFT;
    bool has_quat = rotation >= ROTATION_QUAT, has_both = has_quat && scale != SCALE_SAME;
    bool has_axes = rotation == ROTATION_AXES && scale == SCALE_SAME;
    if (rotation != ROTATION_SAME && !has_quat && !has_axes)
        return "has an unknown form of rotation";
    if (is_first && (position == POSITION_SAME || !(has_both || has_axes)))
        return "is its first, but is not complete";

    const char *fault = read_position(in, position, precision, quantized, &pose->origin);
    if (fault || (rotation == ROTATION_SAME && scale == SCALE_SAME))
        return fault;
    if (has_axes) {
        quantized->rotation_form = ROTATION_AXES;
        return read_axes(in, &pose->axes);
    }
    if (has_quat)
        quantized->digits = bytes_u32(in);
    fault = read_scale(in, scale, quantized->scale);
    if (fault || (quantized->rotation_form == ROTATION_AXES && !has_both))
        return fault;
    if (has_quat)
        quantized->rotation_form = (uint8_t)rotation;
    return compose(quantized, &pose->axes);
}
