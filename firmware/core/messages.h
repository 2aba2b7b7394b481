/* What crosses the link, little-endian. hardware/drivers/stm32_protocol.py is the other end. */
#pragma once

#include "vehicle.h"

enum { STOP = 1, ARM, COMMAND, JOG, TELEMETRY };

/* ARMED, or why not. */
typedef enum { ARMED, POWERED_UP, STOPPED, EXPIRED } State;

enum { IMU_VALID = 1, RANGERS_VALID = 2 };

/* A level of -1 to 1 becomes centre + deadband + level x span. A negative span reverses the channel. */
typedef struct __attribute__((packed)) {
    int16_t centre_us;
    int16_t span_us;
    int16_t deadband_us;
} Trim;

/* `stamp_ms` is the time on the last telemetry that the host has read, which proves a frame fresh. */
typedef struct __attribute__((packed)) {
    uint32_t stamp_ms;
    uint32_t fingerprint;
    Trim trims[CHANNELS];
} Arm;

typedef struct __attribute__((packed)) {
    uint32_t stamp_ms;
    uint16_t life_ms; /* counted from the stamp */
    float v;
    float turn; /* rad/s, or for a steered car its steering angle */
    float estimate[AXES];
} Command;

/* One channel alone, for the wheels-up check. */
typedef struct __attribute__((packed)) {
    uint32_t stamp_ms;
    uint8_t channel;
    float level;
} Jog;

typedef struct __attribute__((packed)) {
    uint8_t valid;
    int16_t accel[3];
    int16_t gyro[3];
    uint16_t rangers[2];
} Sample;

typedef struct __attribute__((packed)) {
    uint32_t time_ms;
    uint32_t fingerprint;
    uint8_t state;
    uint16_t ignored_frames;
    Sample sample;
    uint16_t pulses_us[CHANNELS];
} Telemetry;
