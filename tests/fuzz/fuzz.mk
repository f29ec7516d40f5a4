# make fuzz        runs each target for FUZZ_SECONDS, on FUZZ_JOBS cores; FUZZ_TARGETS picks some
#                  With FUZZ_INPUT=FILE it only replays that for one target
# make check-fuzz  replays the earlier findings, and makes the same few thousand runs of each target every time

FUZZ_SECONDS ?= 600
FUZZ_JOBS ?= $(shell nproc)
FUZZ_RUN = PYTHONHASHSEED=0 PYTHONPATH=tests:tests/support CLANG=$(CLANG) $(PYTHON) -B tests/fuzz/run.py --jobs $(FUZZ_JOBS)

# These are compiled again, with instrumentation. Whatever else they call comes from the ordinary archive.
FUZZED := $(filter-out $(MAINS),$(filter schema/% \
	$(foreach layer,base binary decode export import model query store,daemon/$(layer)/%) \
	$(addprefix daemon/,gateway/api.c gateway/connect.c gateway/dialect.c gateway/exchange.c gateway/proto_json.c \
		gateway/querier_% gateway/render.c \
		server/config% server/socket/connection.c server/config/gateway_config.c source/gpu/mali_chip.c source/uprobes/plan.c \
		worker/answer% worker/work_query.c),$(SOURCES)))

# The targets have stand-ins for these.
FUZZ_WRAPPED := ask clock_wall_ns io_receive io_send

# The short run is steered by nothing but edges. Comparisons and the stack's depth have addresses in them, which would
# make each run another one.
FUZZ_CFLAGS := -g1 -fno-pie -fno-omit-frame-pointer -fsanitize=address,undefined -fno-sanitize-recover=all
FUZZ_QUICK := -O0 -fsanitize-coverage=inline-8bit-counters,pc-table
FUZZ_LONG := -O1 -fsanitize=fuzzer-no-link

define fuzz_build
@packaging/install-packages.sh build fuzz
@$(SUBMAKE) $(ARCHIVE)
@$(SUBMAKE) build/$@/fuzzer BUILD=build/$@ CC=$(CLANG) SANITIZE= CFLAGS='$(FUZZ_CFLAGS) $(1)' PLAIN_ARCHIVE=$(ARCHIVE)
endef

.PHONY: fuzz check-fuzz

# Only gcc's warnings count for the programs' own code.
build/fuzz/objects/daemon/%.o build/check-fuzz/objects/daemon/%.o: WARNINGS := -w

$(BUILD)/fuzzer: $(call object,$(wildcard tests/fuzz/*.c) $(FUZZED)) $(PLAIN_ARCHIVE)
	$(call say,LINK)
	$(Q)$(CC) $(CFLAGS) -fsanitize=fuzzer -no-pie -fuse-ld=lld $(FUZZ_WRAPPED:%=-Wl,--wrap=%) $^ \
		$(DAEMON_LIBS) $(WORKER_LIBS) $(TRACES_LIBS) -o $@

fuzz:
	$(call fuzz_build,$(FUZZ_LONG))
	$(FUZZ_RUN) --seconds $(FUZZ_SECONDS) $(FUZZ_INPUT:%=--input %) build/$@ $(FUZZ_TARGETS)

check-fuzz:
	$(call fuzz_build,$(FUZZ_QUICK))
	$(FUZZ_RUN) build/$@ $(FUZZ_TARGETS)
