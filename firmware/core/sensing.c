#include "sensing.h"

#include "board.h"

enum { GYRO_CLOCK = 0x01, FILTER_20_HZ = 0x04, MPU_SIGNAL_PATHS = 0x07, ICM_SIGNAL_PATHS = 0x03 };

/* Samples since the IMU answered. The MPU-6000 needs 100 ms after each of its two resets. */
enum { AT_RESET = 0, AT_WAKING = 6, AT_SETTINGS = 12, AT_READY = 14 };

/* A Sharp ranger's emitter fires once a millisecond, and each pulse puts a spike on the output. These
 * readings of both rangers, in turn, span 1.1 ms, so the spike is always in the minority. */
enum { RANGER_READINGS = 23 };

static uint8_t read_register(uint8_t address) {
    uint8_t bytes[2] = {address | IMU_READ, 0};
    return spi_exchange(bytes, sizeof bytes) ? bytes[1] : 0;
}

static void write_register(uint8_t address, uint8_t value) {
    uint8_t bytes[2] = {address, value};
    spi_exchange(bytes, sizeof bytes);
}

/* Left on, the I2C interface takes traffic on the shared pins for its own. */
static void wake_imu(uint8_t model) {
    if (model == MPU_6000) {
        write_register(IMU_USER_CONTROL, MPU_I2C_IF_DIS);
    } else {
        write_register(IMU_I2C_INTERFACE, ICM_I2C_IF_DIS);
    }
    write_register(IMU_POWER, GYRO_CLOCK);
    write_register(IMU_SIGNAL_PATH_RESET, model == MPU_6000 ? MPU_SIGNAL_PATHS : ICM_SIGNAL_PATHS);
}

static bool imu_is_ready(void) {
    static int stage;
    static uint8_t model;
    switch (stage) {
    case AT_RESET:
        model = read_register(IMU_WHO_AM_I);
        if (model != MPU_6000 && model != ICM_20602) return false;
        write_register(IMU_POWER, IMU_DEVICE_RESET);
        break;
    case AT_WAKING:
        wake_imu(model);
        break;
    case AT_SETTINGS:
        write_register(IMU_FILTER, FILTER_20_HZ);
        write_register(IMU_GYRO_RANGE, 0);
        write_register(IMU_ACCEL_RANGE, 0);
        break;
    case AT_READY:
        if (read_register(IMU_WHO_AM_I) == model && read_register(IMU_POWER) == GYRO_CLOCK) return true;
        stage = AT_RESET;
        return false;
    }
    stage++;
    return false;
}

static int16_t big_endian(const uint8_t *bytes) { return (int16_t)(bytes[0] << 8 | bytes[1]); }

static void insert_in_order(uint16_t *sorted, int count, uint16_t value) {
    for (; count && sorted[count - 1] > value; count--) sorted[count] = sorted[count - 1];
    sorted[count] = value;
}

/* Each ranger's median reading. */
static bool read_rangers(Sample *sample) {
    uint16_t sorted[2][RANGER_READINGS];
    for (int reading = 0; reading < RANGER_READINGS; reading++) {
        for (int ranger = 0; ranger < 2; ranger++) {
            uint16_t counts;
            if (!adc_read(ranger, &counts)) return false;
            insert_in_order(sorted[ranger], reading, counts);
        }
    }
    for (int ranger = 0; ranger < 2; ranger++) sample->rangers[ranger] = sorted[ranger][RANGER_READINGS / 2];
    return true;
}

Sample sensing_sample(void) {
    Sample sample = {0};
    uint8_t bytes[1 + IMU_DATA_BYTES] = {IMU_DATA | IMU_READ};
    if (imu_is_ready() && spi_exchange(bytes, sizeof bytes)) {
        sample.valid |= IMU_VALID;
        for (int axis = 0; axis < 3; axis++) {
            sample.accel[axis] = big_endian(bytes + 1 + 2 * axis);
            sample.gyro[axis] = big_endian(bytes + 9 + 2 * axis);
        }
    }
    if (read_rangers(&sample)) sample.valid |= RANGERS_VALID;
    return sample;
}
