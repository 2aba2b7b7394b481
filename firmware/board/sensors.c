/* SPI1 on PA4 to PA7 for the IMU, and ADC1 on PC0 and PC1 for the left and right rangers. */
#include "board.h"
#include "stm32f405.h"

enum {
    SELECT_PIN = 4, MISO_PIN = 6, SPI_FUNCTION = 5,
    MODE_3 = BIT(0) | BIT(1), MASTER = BIT(2), SPI_ENABLE = BIT(6), SOFTWARE_SELECT = BIT(8) | BIT(9),
    CLOCK_BY_128 = 6 << 3, /* 656 kHz: the MPU-6000 takes settings at 1 MHz or less */
    RXNE = BIT(0), BUSY = BIT(7),
    FIRST_RANGER_CHANNEL = 10, ADC_CLOCK_BY_4 = 1 << 16, LONGEST_SAMPLING = 077, /* 492 cycles at 21 MHz */
    ADC_ON = BIT(0), CONVERT = BIT(30), CONVERTED = BIT(1),
    TRIES = 5000,
};

void sensors_start(void) {
    GPIOA->BSRR = BIT(SELECT_PIN);
    pin_start(GPIOA, SELECT_PIN, PIN_OUTPUT, 0);
    for (unsigned pin = 5; pin <= 7; pin++) pin_start(GPIOA, pin, PIN_ALTERNATE, SPI_FUNCTION);
    pin_pull_up(GPIOA, MISO_PIN);
    SPI1->CR1 = MODE_3 | MASTER | CLOCK_BY_128 | SOFTWARE_SELECT;
    SPI1->CR1 |= SPI_ENABLE;

    for (unsigned pin = 0; pin <= 1; pin++) pin_start(GPIOC, pin, PIN_ANALOGUE, 0);
    ADC_CCR = ADC_CLOCK_BY_4;
    ADC1->SMPR1 = LONGEST_SAMPLING;
    ADC1->CR2 = ADC_ON;
}

bool spi_exchange(uint8_t *bytes, size_t count) {
    bool answered = true;
    GPIOA->BSRR = BIT(SELECT_PIN + 16);
    for (size_t i = 0; i < count && answered; i++) {
        SPI1->DR = bytes[i];
        answered = wait_for(&SPI1->SR, RXNE, RXNE, TRIES);
        bytes[i] = (uint8_t)SPI1->DR;
    }
    wait_for(&SPI1->SR, BUSY, 0, TRIES);
    GPIOA->BSRR = BIT(SELECT_PIN);
    return answered;
}

bool adc_read(int ranger, uint16_t *counts) {
    ADC1->SQR3 = (uint32_t)(FIRST_RANGER_CHANNEL + ranger);
    ADC1->CR2 |= CONVERT;
    if (!wait_for(&ADC1->SR, CONVERTED, CONVERTED, TRIES)) return false;
    *counts = (uint16_t)ADC1->DR;
    return true;
}
