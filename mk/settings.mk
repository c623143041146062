# config.example.toml is written from the settings table.
.PHONY: example-settings
FORMAT_STEPS += example-settings
example-settings: all
	$(BUILD)/kernelgate settings >config.example.toml
