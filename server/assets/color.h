// The prop `color`, as renderers read it.
#ifndef SERVER_ASSETS_COLOR_H
#define SERVER_ASSETS_COLOR_H

#include "protocol/json_read.h"

/// Reads a number, and CSS's names, "#rrggbb", "#rgb", "rgb(...)" and "hsl(...)" as sRGB, and
/// [r,g,b] as linear. Gives linear channels from 0 to 1, or false and leaves them as they were.
bool color_read(const cJSON *value, double linear[3]);

#endif
