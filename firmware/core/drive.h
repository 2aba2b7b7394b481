/* From a command to a level of -1 to 1 on each output channel. */
#pragma once

#include <stdbool.h>

#include "vehicle.h"

enum { MOTOR = 0, STEERING = 1, LEFT_WHEEL = 0, RIGHT_WHEEL = 1 };

/* All zeros is a controller at rest. */
typedef struct {
    float reference[AXES];
    float learned[AXES][TERMS];
    bool saturated;
} Tracker;

/* One step of the boat's adaptive controller: the law of `track` in envs/physics/tracking.py. */
void drive_thrusters(Tracker *tracker, float v, float w, const float estimate[AXES], float step_s,
                     float levels[CHANNELS]);

/* A wheel's level is its share of the top speed, and the steering's is its share of the lock. */
void drive_wheels(float v, float turn, float levels[CHANNELS]);
