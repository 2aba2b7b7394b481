/* An MPU-6000 or ICM-20602 at 250 degrees a second and 2 g, and two analogue rangers. */
#pragma once

#include "messages.h"

enum {
    IMU_READ = 0x80,
    IMU_FILTER = 0x1A,
    IMU_GYRO_RANGE = 0x1B,
    IMU_ACCEL_RANGE = 0x1C,
    IMU_DATA = 0x3B,
    IMU_DATA_BYTES = 14, /* big-endian: three accelerations, the temperature, three rates */
    IMU_SIGNAL_PATH_RESET = 0x68,
    IMU_USER_CONTROL = 0x6A,
    IMU_POWER = 0x6B,
    IMU_I2C_INTERFACE = 0x70, /* the ICM-20602's alone */
    IMU_WHO_AM_I = 0x75,
    IMU_DEVICE_RESET = 0x80,
    IMU_ASLEEP = 0x40,
    MPU_I2C_IF_DIS = 0x10, /* in IMU_USER_CONTROL */
    ICM_I2C_IF_DIS = 0x40, /* in IMU_I2C_INTERFACE */
    MPU_6000 = 0x68,
    ICM_20602 = 0x12,
};

/* Never waits on the IMU: one that is new, or back from a loss of power, is set up over 14 calls. */
Sample sensing_sample(void);
