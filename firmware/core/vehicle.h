/* The numbers of one vehicle. hardware/install/firmware_build.py writes them from the Python record. */
#pragma once

#include <stdint.h>

enum { CHANNELS = 6, AXES = 3, TERMS = 3 };

typedef enum { DRIVE_THRUSTERS, DRIVE_STEERED, DRIVE_DIFFERENTIAL } Drive;

enum { SURGE, SWAY, YAW };
enum { MASS, DRAG, BIAS };

/* A channel with no thruster has no allocation. */
typedef struct {
    float allocation[CHANNELS][AXES];
    float astern_share;
    float reference_lag_s;
    float max_acceleration[AXES];
    float feedback[AXES];
    float nominal[AXES][TERMS];
    float lowest[AXES][TERMS];
    float highest[AXES][TERMS];
    float adaptation[AXES][TERMS];
} Gains;

typedef struct {
    uint32_t fingerprint;
    Drive drive;
    float max_speed_mps;
    float max_reverse_mps;
    float max_turn_radps;
    float wheel_track_m;
    float steering_lock_rad;
    Gains gains;
} Vehicle;

extern const Vehicle VEHICLE;
extern const uint32_t CRYSTAL_MHZ; /* 0 for none */

static inline float clamp(float value, float low, float high) {
    return value < low ? low : value > high ? high : value;
}
