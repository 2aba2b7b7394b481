/* All that the core needs of a board. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "vehicle.h"

enum { ADC_READ_US = 23 };

/* Leaves the outputs at neutral, and the hardware watchdog running. */
void board_start(void);
void watchdog_feed(void);
void pwm_write(const uint16_t pulses_us[CHANNELS]);

bool uart_read(uint8_t *byte);
void uart_write(const uint8_t *bytes, size_t count);

void tick_start(void);
/* Sleeps until the clock has moved on, and returns the milliseconds since power-up. */
uint32_t tick_wait(void);

/* Both return false when the peripheral does not answer in time. */
void sensors_start(void);
bool spi_exchange(uint8_t *bytes, size_t count);
bool adc_read(int ranger, uint16_t *counts); /* one conversion, which takes ADC_READ_US */
