# Builds one vehicle from $(OUT)/vehicle.c, which hardware/install/firmware_build.py writes. Use `make firmware` at the root.

WARNINGS := -Wall -Wextra -Wpedantic -Wshadow -Wconversion -Wdouble-promotion -Wmissing-prototypes -Werror
FLAGS := -std=c11 -O2 -g $(WARNINGS) -Icore -Iboard
ARM := arm-none-eabi-gcc $(FLAGS) -mcpu=cortex-m4 -mthumb -mfloat-abi=hard \
	-mfpu=fpv4-sp-d16 -nostartfiles --specs=nano.specs -Tboard/stm32f405.ld -Wl,--gc-sections,--fatal-warnings
SANITIZERS := -fsanitize=address,undefined,float-cast-overflow,float-divide-by-zero -fno-sanitize-recover=all

CORE := $(wildcard core/*.c) $(OUT)/vehicle.c
CHIP := board/startup.c board/system.c board/pwm.c board/uart.c
SHARED := $(wildcard */*.h) board/stm32f405.ld Makefile

$(OUT)/tiller.bin: $(OUT)/tiller.elf
	arm-none-eabi-objcopy -O binary $< $@

$(OUT)/tiller.elf: $(CORE) $(CHIP) board/tick.c board/sensors.c $(SHARED)
	$(ARM) $(filter %.c,$^) -lm -o $@

$(OUT)/qemu.elf: $(CORE) $(CHIP) rig/lockstep.c rig/qemu.c $(SHARED)
	$(ARM) $(filter %.c,$^) -lm -o $@

$(OUT)/native: $(CORE) rig/lockstep.c rig/native.c $(SHARED)
	$(CC) $(FLAGS) $(SANITIZERS) $(filter %.c,$^) -lm -o $@
