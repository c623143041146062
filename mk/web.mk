# The browser notebook: built into the executable, with its unit tests and the checks of all JavaScript.
WEB_SOURCES := $(filter-out %.test.ts,$(shell find web/src -type f))
WEB_BIN := web/node_modules/.bin
NPM_INSTALL := cd web && npm ci --silent --ignore-scripts

EMBED += $(BUILD)/web/page.pack
TEST_NEEDS += web/node_modules/.for-checks
TEST_STEPS += web-unit
LINT_STEPS += web-lint web-types
FORMAT_STEPS += web-format

web/node_modules/.for-build: web/package-lock.json
	@echo "Installing the notebook's npm packages"
	@$(NPM_INSTALL) --omit=dev
	@touch $@

# npm ci starts from nothing, so the other stamp is put back as it was.
web/node_modules/.for-checks: web/node_modules/.for-build
	@echo "Installing the npm packages for tests and checks"
	@$(NPM_INSTALL) --include=dev
	@touch -r web/package-lock.json $< && touch $@

$(BUILD)/web/page.pack: web/node_modules/.for-build web/build.mjs web/tsconfig.json $(WEB_SOURCES)
	@mkdir -p $(@D) && echo "bundle web"
	@node web/build.mjs $@

.PHONY: web-unit web-lint web-types web-format
# Node 18 has the browser's `crypto` only behind a flag.
web-unit: web/node_modules/.for-checks
	cd web && NODE_OPTIONS=--experimental-global-webcrypto node_modules/.bin/vitest run --no-isolate
web-lint: web/node_modules/.for-checks
	$(WEB_BIN)/biome ci --error-on-warnings .
web-types: web/node_modules/.for-checks
	$(WEB_BIN)/tsc --project web
web-format: web/node_modules/.for-checks
	$(WEB_BIN)/biome check --write .
