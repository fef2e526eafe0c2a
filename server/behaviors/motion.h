// The built-in behaviors `spin` and `move`.
#ifndef SERVER_BEHAVIORS_MOTION_H
#define SERVER_BEHAVIORS_MOTION_H

#include <scened/behavior.h>

scened_status motion_register(scened_scene *scene);

#endif
