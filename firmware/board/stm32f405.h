/* The registers that this firmware uses, from ST's reference manual RM0090, and the board's own calls. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define BIT(n) (1u << (n))
#define REGISTER(address) (*(volatile uint32_t *)(address))

enum { CORE_HZ = 168000000, APB2_HZ = 84000000, APB1_TIMER_HZ = 84000000, USART1_IRQ = 37 };

typedef volatile struct {
    uint32_t CR, PLLCFGR, CFGR, unused_a[9], AHB1ENR, unused_b[3], APB1ENR, APB2ENR;
} Rcc;
typedef volatile struct {
    uint32_t MODER, OTYPER, OSPEEDR, PUPDR, IDR, ODR, BSRR, LCKR, AFR[2];
} Gpio;
typedef volatile struct {
    uint32_t SR, DR, BRR, CR1;
} Usart;
typedef volatile struct {
    uint32_t CR1, CR2, SMCR, DIER, SR, EGR, CCMR[2], CCER, CNT, PSC, ARR, RCR, CCR[4];
} Timer;
typedef volatile struct {
    uint32_t CR1, CR2, SR, DR;
} Spi;
typedef volatile struct {
    uint32_t SR, CR1, CR2, SMPR1, SMPR2, unused_a[8], SQR3, unused_b[5], DR;
} Adc;
typedef volatile struct {
    uint32_t KR, PR, RLR, SR;
} Iwdg;
typedef volatile struct {
    uint32_t CTRL, LOAD, VAL;
} SysTick;

_Static_assert(offsetof(Rcc, AHB1ENR) == 0x30 && offsetof(Rcc, APB1ENR) == 0x40, "RCC map");
_Static_assert(offsetof(Timer, PSC) == 0x28 && offsetof(Timer, CCR) == 0x34, "timer map");
_Static_assert(offsetof(Adc, SQR3) == 0x34 && offsetof(Adc, DR) == 0x4C, "ADC map");

#define TIM3 ((Timer *)0x40000400)
#define TIM4 ((Timer *)0x40000800)
#define IWDG ((Iwdg *)0x40003000)
#define USART1 ((Usart *)0x40011000)
#define ADC1 ((Adc *)0x40012000)
#define ADC_CCR REGISTER(0x40012304)
#define SPI1 ((Spi *)0x40013000)
#define GPIOA ((Gpio *)0x40020000)
#define GPIOB ((Gpio *)0x40020400)
#define GPIOC ((Gpio *)0x40020800)
#define RCC ((Rcc *)0x40023800)
#define FLASH_ACR REGISTER(0x40023C00)
#define SYSTICK ((SysTick *)0xE000E010)
#define NVIC_ISER(irq) REGISTER(0xE000E100 + 4 * ((irq) / 32))
#define SCB_VTOR REGISTER(0xE000ED08)
#define SCB_AIRCR REGISTER(0xE000ED0C)
#define SCB_CPACR REGISTER(0xE000ED88)
#define DBGMCU_CR REGISTER(0xE0042004)

typedef enum { PIN_OUTPUT = 1, PIN_ALTERNATE, PIN_ANALOGUE } PinMode;

void pin_start(Gpio *port, unsigned pin, PinMode mode, unsigned function);
void pin_pull_up(Gpio *port, unsigned pin);

/* Every wait on a register is bounded. Returns whether `*status & mask` came to equal `wanted`. */
bool wait_for(const volatile uint32_t *status, uint32_t mask, uint32_t wanted, uint32_t tries);

void pwm_start(void);
void pwm_neutral(void);
volatile uint32_t *pwm_register(int channel);

void uart_start(void);
void uart_interrupt(void);
extern volatile uint32_t uart_bytes_received;

void tick_interrupt(void);
