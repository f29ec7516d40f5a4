# The targets that test and check. Included by the Makefile.

SANITIZED := build/sanitize
UNIT_SOURCES := $(wildcard tests/unit/test_*.c)
UNIT_TESTS := $(patsubst tests/unit/%.c,$(BUILD)/tests/%,$(UNIT_SOURCES))
TOOLS := $(patsubst tests/tools/%.c,$(BUILD)/tests/%,$(wildcard tests/tools/*.c))
TEST_LIBS := -lcmocka $(DAEMON_LIBS) $(WORKER_LIBS)
PYTEST = $(PYTHON) -B -m pytest -p no:cacheprovider $(PYTEST_FLAGS)

.PHONY: test-programs unit-tests tidy

$(UNIT_TESTS): $(BUILD)/tests/%: $(BUILD)/objects/tests/unit/%.o $(ARCHIVE)
$(TOOLS): $(BUILD)/tests/%: $(BUILD)/objects/tests/tools/%.o $(ARCHIVE)
$(UNIT_TESTS) $(TOOLS):
	$(call say,LINK)
	$(Q)$(CC) $(CFLAGS) $(LDFLAGS) $^ $(TEST_LIBS) -o $@

$(BUILD)/workloads/split: tests/workloads/split.c tests/workloads/spin.h
	$(call say,CC)
	$(Q)$(CC) -O2 -fomit-frame-pointer $< -o $@

test-programs: $(PROGRAMS) $(UNIT_TESTS) $(TOOLS) $(BUILD)/workloads/split

unit-tests: test-programs
	@for test in $(UNIT_TESTS); do echo "$$test"; $$test > $$test.log 2>&1 || { cat $$test.log; exit 1; }; \
		grep PASSED $$test.log; done

demo:
	@packaging/install-packages.sh build
	@$(SUBMAKE) all $(BUILD)/workloads/split
	@tests/demo.sh $(BUILD)

check:
	@packaging/install-packages.sh build check
	@$(SUBMAKE) unit-tests
	@$(SUBMAKE) unit-tests BUILD=$(SANITIZED) SANITIZE=1
	$(PYTEST) tests --ignore tests/guest

check-guest:
	@packaging/install-packages.sh build guest
	@$(SUBMAKE) all $(BUILD)/workloads/split
	$(PYTEST) tests/guest

C_FILES = $(shell find bpf client daemon schema tests -name '*.[ch]' -o -name '*.cc')
TIDIED = $(SOURCES) $(wildcard bpf/*.bpf.c tests/*/*.c)

$(BUILD)/tidy/%.ok: %.c .clang-tidy $(wildcard bpf/*.h daemon/*/*.h client/*.h) | $(GENERATED_HEADERS)
	$(call say,TIDY)
	$(Q)clang-tidy --quiet $< -- $(if $(filter bpf/%,$<),$(BPF_COMPILE),$(COMPILE)) > $@.log 2>&1 || { cat $@.log; exit 1; }
	@touch $@

tidy: $(patsubst %.c,$(BUILD)/tidy/%.ok,$(TIDIED))

lint:
	@packaging/install-packages.sh build lint
	$(PYTHON) -B tests/check_layers.py
	@echo clang-format; clang-format --dry-run --Werror $(C_FILES)
	$(PYTHON) -m flake8 tests
	shellcheck .ci/run $(shell find packaging tests -name '*.sh')
	tsc --allowJs --checkJs --strict --noEmit --target es2020 --lib es2020,dom --typeRoots /nonexistent daemon/export/web/*.js
	@$(SUBMAKE) all tidy

format:
	@clang-format -i $(C_FILES)
