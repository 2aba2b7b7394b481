/* Stands in for board/tick.c and board/sensors.c: the rig grants time, and supplies the sensors' bytes. */
#include "lockstep.h"

#include <string.h>

#include "board.h"
#include "sensing.h"

static struct __attribute__((packed)) {
    uint32_t until_ms;
    uint32_t link_bytes;
    uint8_t imu_model; /* 0 for none */
    uint8_t imu_data[IMU_DATA_BYTES];
    uint16_t rangers[2];
} grant;

enum { IMU_RESET_MS = 100, STALE_OFFSET = 0x11, EMITTER_PERIOD_US = 1003, SPIKE_US = 200, SPIKE_COUNTS = 250 };

static uint32_t now_ms;
static struct {
    uint8_t registers[128];
    bool was_reset;
    uint32_t deaf_until_ms;
} imu;

void tick_start(void) {}

uint32_t tick_wait(void) {
    while (now_ms == grant.until_ms) {
        uint16_t pulses_us[CHANNELS];
        for (int channel = 0; channel < CHANNELS; channel++) pulses_us[channel] = rig_pulse_us(channel);
        rig_exchange(pulses_us, sizeof pulses_us, &grant, sizeof grant);
        rig_await_link(grant.link_bytes);
    }
    return ++now_ms;
}

void sensors_start(void) {}

static void imu_restart(bool by_reset) {
    memset(&imu, 0, sizeof imu);
    imu.registers[IMU_WHO_AM_I] = grant.imu_model;
    imu.registers[IMU_POWER] = IMU_ASLEEP;
    imu.was_reset = by_reset;
    imu.deaf_until_ms = by_reset ? now_ms + IMU_RESET_MS : 0;
}

/* The IMU at its worst: it has an offset until it is reset, and gives nothing asleep or with I2C left on. */
static void imu_measure(void) {
    const bool spi_only = grant.imu_model == MPU_6000 ? imu.registers[IMU_USER_CONTROL] & MPU_I2C_IF_DIS
                                                      : imu.registers[IMU_I2C_INTERFACE] & ICM_I2C_IF_DIS;
    if (!spi_only || imu.registers[IMU_POWER] & IMU_ASLEEP) return;
    memcpy(imu.registers + IMU_DATA, grant.imu_data, IMU_DATA_BYTES);
    if (!imu.was_reset) imu.registers[IMU_DATA + IMU_DATA_BYTES - 2] ^= STALE_OFFSET;
}

bool spi_exchange(uint8_t *bytes, size_t count) {
    if (imu.registers[IMU_WHO_AM_I] != grant.imu_model) imu_restart(false);
    imu_measure();
    uint8_t *first = imu.registers + (bytes[0] & ~IMU_READ);
    if (!grant.imu_model || now_ms < imu.deaf_until_ms) {
        memset(bytes, 0xFF, count);
    } else if (bytes[0] & IMU_READ) {
        memcpy(bytes + 1, first, count - 1);
    } else if (bytes[0] == IMU_POWER && bytes[1] & IMU_DEVICE_RESET) {
        imu_restart(true);
    } else {
        memcpy(first, bytes + 1, count - 1);
    }
    return true;
}

/* The rangers' spikes come at nearly the tick's own rate, so they drift slowly through the readings. */
bool adc_read(int ranger, uint16_t *counts) {
    static uint64_t now_us;
    if (now_us < 1000ull * now_ms) now_us = 1000ull * now_ms;
    now_us += ADC_READ_US;
    *counts = (uint16_t)(grant.rangers[ranger] + (now_us % EMITTER_PERIOD_US < SPIKE_US ? SPIKE_COUNTS : 0));
    return true;
}
