# PI, ROBOT and POLICY reach the scripts through the environment, so the shell never reads them as code.
.PHONY: firmware flash hil soak deploy-pi emulate-pi

CHOICES = $${ROBOT:+--robot "$$ROBOT"} $${POLICY:+--policy "$$POLICY"}

firmware: $(READY)
	@$(BIN)/python hardware/install/firmware_build.py $${ROBOT:+--robot "$$ROBOT"} $(ARGS)

flash: $(READY)
	@$(BIN)/python hardware/install/firmware_build.py --flash $${ROBOT:+--robot "$$ROBOT"} $(ARGS)

hil: $(READY)
	@$(BIN)/python hardware/rig/hil.py $(CHOICES) $(ARGS)

soak: $(READY)
	@$(BIN)/python hardware/rig/soak.py $(CHOICES) $(ARGS)

emulate-pi: $(READY)
	@$(BIN)/python hardware/rig/emulate_pi.py $(CHOICES)

ifeq ($(value PI),)
deploy-pi:
	@echo 'usage: make deploy-pi PI=user@host [POLICY=name-or-file] [ROBOT=my-robot.toml]'
	@echo 'Installs a deploy loop on a 64-bit Raspberry Pi, as a service that starts disarmed.'
	@exit 2
else
deploy-pi: $(READY)
	@$(BIN)/python hardware/install/deploy_pi.py --pi "$$PI" $(CHOICES)
endif
