#include "drive.h"

#include <math.h>

/* Scaling all levels together keeps the direction of the force. */
static bool saturate(float levels[CHANNELS]) {
    float peak = 1;
    for (int channel = 0; channel < CHANNELS; channel++) peak = fmaxf(peak, fabsf(levels[channel]));
    for (int channel = 0; channel < CHANNELS; channel++) levels[channel] /= peak;
    return peak > 1;
}

void drive_thrusters(Tracker *tracker, float v, float w, const float estimate[AXES], float step_s,
                     float levels[CHANNELS]) {
    const Gains *gains = &VEHICLE.gains;
    const float wanted[AXES] = {v, 0, w};
    const float munk_nm =
        (gains->nominal[SURGE][MASS] - gains->nominal[SWAY][MASS]) * estimate[SURGE] * estimate[SWAY];
    for (int channel = 0; channel < CHANNELS; channel++) levels[channel] = 0;
    for (int axis = 0; axis < AXES; axis++) {
        const float reference = tracker->reference[axis];
        const float most = gains->max_acceleration[axis];
        const float acceleration =
            clamp((wanted[axis] - reference) / fmaxf(gains->reference_lag_s, step_s), -most, most);
        const float error = estimate[axis] - reference;
        const float regressors[TERMS] = {acceleration, reference, 1};
        float force = -gains->feedback[axis] * error - (axis == YAW ? munk_nm : 0);
        for (int term = 0; term < TERMS; term++) {
            const float nominal = gains->nominal[axis][term];
            float value = nominal + tracker->learned[axis][term];
            force += value * regressors[term];
            if (tracker->saturated) continue;
            value -= gains->adaptation[axis][term] * regressors[term] * error * step_s;
            value = clamp(value, gains->lowest[axis][term], gains->highest[axis][term]);
            tracker->learned[axis][term] = value - nominal;
        }
        tracker->reference[axis] += acceleration * step_s;
        for (int channel = 0; channel < CHANNELS; channel++) {
            levels[channel] += gains->allocation[channel][axis] * force;
        }
    }
    for (int channel = 0; channel < CHANNELS; channel++) {
        if (levels[channel] < 0) levels[channel] /= gains->astern_share;
    }
    tracker->saturated = saturate(levels);
}

void drive_wheels(float v, float turn, float levels[CHANNELS]) {
    const float forward = v / VEHICLE.max_speed_mps;
    if (VEHICLE.drive == DRIVE_STEERED) {
        levels[MOTOR] = clamp(forward, -1, 1);
        levels[STEERING] = turn / VEHICLE.steering_lock_rad;
    } else {
        /* A wheel that runs out of speed slows the car, and keeps the turn. */
        const float difference = clamp(turn * VEHICLE.wheel_track_m / 2 / VEHICLE.max_speed_mps, -1, 1);
        const float common = clamp(forward, fabsf(difference) - 1, 1 - fabsf(difference));
        levels[LEFT_WHEEL] = common - difference;
        levels[RIGHT_WHEEL] = common + difference;
    }
}
