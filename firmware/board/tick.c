/* The millisecond clock. */
#include "board.h"
#include "stm32f405.h"

enum { COUNT = BIT(0), INTERRUPT = BIT(1), CORE_CLOCK = BIT(2), DBG_SLEEP = BIT(0) };

static volatile uint32_t now_ms;

void tick_interrupt(void) { now_ms++; }

void tick_start(void) {
    DBGMCU_CR |= DBG_SLEEP; /* or an ST-Link cannot reach the chip while it idles in wfi */
    SYSTICK->LOAD = CORE_HZ / 1000 - 1;
    SYSTICK->VAL = 0;
    SYSTICK->CTRL = COUNT | INTERRUPT | CORE_CLOCK;
}

uint32_t tick_wait(void) {
    static uint32_t last_ms;
    while (now_ms == last_ms) __asm__ volatile("wfi");
    return last_ms = now_ms;
}
