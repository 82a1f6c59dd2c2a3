# SPDX-License-Identifier: BSD-2-Clause
# The demo, the tests, the benchmark and the linters. Included by the top-level Makefile.

CACHE = $(shell scripts/cache-dir)
PYTHON ?= /usr/bin/python3
RESULTS := $(BUILD)/results
AS_ROOT = $(if $(filter 0,$(shell id -u)),,sudo) env GPUTRACE_CACHE=$(CACHE) \
	MICROMAMBA=$(shell scripts/find-conda) \
	GPUTRACE_BUILD=$(BUILD) GPUTRACE_CORPUS=$(GPUTRACE_CORPUS) CI=$(CI) PYTHONDONTWRITEBYTECODE=1
PYTEST = $(AS_ROOT) $(PYTHON) -m pytest -q -p no:cacheprovider

# Most tests wait more than they compute. Those of one file share their fixtures.
TEST_JOBS ?= 2
SIDE_BY_SIDE = -n $(TEST_JOBS) --dist loadfile

UNIT_TESTS := $(patsubst %.c,$(BUILD)/%,$(wildcard tests/unit/test_*.c))
UNIT_SUPPORT := $(patsubst %.c,$(BUILD)/%.o,$(filter-out tests/unit/test_%,$(wildcard tests/unit/*.c)))
CUDA_PROGRAMS := $(patsubst %.c,$(BUILD)/%,$(wildcard examples/*.c tests/e2e/programs/*.c \
	tests/bench/programs/*.c))
BENCH_TOOLS := $(patsubst %.c,$(BUILD)/%,$(wildcard tests/bench/tools/*.c))

.PHONY: test-frameworks soak setup demo test test-torch test-stress test-kernels test-engines bench lint programs unit-tests run-linters

# Each of these first installs what it lacks, so the build itself is a second run of make.
setup:
	$(Q)scripts/setup build

demo: setup
	$(Q)$(MAKE) --no-print-directory all sim $(BUILD)/examples/misplaced_sync
	$(Q)scripts/demo $(BUILD)

test:
	$(Q)scripts/setup build test
	$(Q)$(MAKE) --no-print-directory all sim programs unit-tests
	+$(Q)$(MAKE_SANITIZED) unit-tests
	@mkdir -p $(RESULTS)
	$(Q)$(PYTEST) $(SIDE_BY_SIDE) --junitxml=$(RESULTS)/test.xml tests/unit tests/e2e \
		-m 'not stress and not torch'

test-torch:
	$(Q)scripts/setup build test torch
	$(Q)$(MAKE) --no-print-directory all sim programs
	@mkdir -p $(RESULTS)
	$(Q)$(PYTEST) $(SIDE_BY_SIDE) --junitxml=$(RESULTS)/test-torch.xml tests/e2e -m torch

test-frameworks:
	$(Q)scripts/setup build test torch
	$(Q)$(MAKE) --no-print-directory all sim
	@mkdir -p $(RESULTS)
	$(Q)$(PYTEST) --junitxml=$(RESULTS)/test-frameworks.xml tests/frameworks

# These mostly wait, one after another, so the rest runs beside them.
STRESS_HALF := cycles or random_moments
test-stress:
	$(Q)scripts/setup build test torch
	$(Q)$(MAKE) --no-print-directory all sim programs
	@mkdir -p $(RESULTS)
	$(Q)$(PYTEST) --junitxml=$(RESULTS)/test-cycles.xml tests/e2e -m stress -k '$(STRESS_HALF)' & \
		$(PYTEST) --junitxml=$(RESULTS)/test-stress.xml tests/e2e -m stress -k 'not ($(STRESS_HALF))'; \
		status=$$?; wait $$! && exit $$status

test-kernels:
	$(Q)scripts/setup build kernels
	$(Q)$(MAKE) --no-print-directory all sim programs
	@mkdir -p $(RESULTS)
	$(Q)$(PYTEST) --junitxml=$(RESULTS)/test-kernels.xml tests/kernels

test-engines:
	$(Q)scripts/setup build engines
	$(Q)$(MAKE) --no-print-directory all sim
	@mkdir -p $(RESULTS)
	$(Q)$(PYTEST) --junitxml=$(RESULTS)/test-engines.xml tests/engines

bench:
	$(Q)scripts/setup build test torch bench
	$(Q)$(MAKE) --no-print-directory all sim programs
	$(Q)$(AS_ROOT) PYTHONPATH=tests/e2e $(PYTHON) tests/bench/run.py $(PARTS)

soak:
	$(Q)scripts/setup build test
	$(Q)$(MAKE) --no-print-directory all sim programs
	$(Q)$(AS_ROOT) $(PYTHON) tests/soak/sizes.py
	$(Q)$(AS_ROOT) $(PYTHON) tests/soak/soak.py $(SOAK_MINUTES)
	$(Q)$(AS_ROOT) $(PYTHON) tests/soak/descriptors.py

lint:
	$(Q)scripts/setup build lint
	$(Q)$(MAKE) --no-print-directory run-linters

programs: $(CUDA_PROGRAMS) $(BENCH_TOOLS) $(BUILD)/tests/bench/clients/cupti_alone.so $(BUILD)/tests/player/play
unit-tests: $(UNIT_TESTS)

# Linked against the simulated driver only for its names: they run on whichever the loader finds.
$(CUDA_PROGRAMS): $(BUILD)/%: %.c $(BUILD)/sim/libcuda.so
	$(call step,CC,$@)
	@mkdir -p $(@D)
	$(Q)$(CC) -std=gnu11 -D_GNU_SOURCE $(CUDA_CPPFLAGS) $(WARNINGS) $(CFLAGS) -o $@ $< \
		-L$(BUILD)/sim -Wl,--as-needed -lcuda -ldl -pthread

$(BUILD)/libloader.a: $(filter-out %/main.o,$(LOADER_OBJECTS))
	$(call step,AR,$@)
	$(Q)rm -f $@ && $(AR) qcs $@ $^

$(BUILD)/tests/bench/tools/floor: %: %.o $(BUILD)/libloader.a
	$(call step,LINK,$@)
	$(Q)$(CC) $(CFLAGS) $(SANITIZE_FLAGS) $(LDFLAGS) -o $@ $^ $(LIBRARIES)

$(BUILD)/tests/bench/tools/agent_work: $(BUILD)/agent/tests/bench/tools/agent_work.o \
	$(filter-out %/cupti_library.o,$(AGENT_OBJECTS))
	$(call step,LINK,$@)
	@mkdir -p $(@D)
	$(Q)$(CC) $(CFLAGS) $(LDFLAGS) -Wl,--wrap=malloc,--wrap=calloc,--wrap=pthread_mutex_lock \
		-o $@ $^ -ldl -pthread

$(BUILD)/tests/bench/clients/%.so: $(BUILD)/agent/tests/bench/clients/%.o $(BUILD)/agent/user/model/cuda_call.o
	$(call step,LINK,$@)
	@mkdir -p $(@D)
	$(Q)$(CC) $(CFLAGS) $(LDFLAGS) -shared -o $@ $^ -ldl -pthread

# The player has the agent's own parser of CUPTI's records.
PLAYER_OBJECTS := $(addprefix $(BUILD)/,tests/player/player.o tests/player/parser.o \
	user/agent/activity.o user/agent/migrations.o user/agent/raw_records.o)
$(PLAYER_OBJECTS): PROJECT_CPPFLAGS += $(CUDA_CPPFLAGS)

$(BUILD)/tests/player/play: %: %.o $(PLAYER_OBJECTS) $(BUILD)/libloader.a
	$(call step,LINK,$@)
	$(Q)$(CC) $(CFLAGS) $(SANITIZE_FLAGS) $(LDFLAGS) -Wl,--wrap=clock_gettime -o $@ $^ $(LIBRARIES)

$(UNIT_TESTS): %: %.o $(UNIT_SUPPORT) $(BUILD)/libloader.a
	$(call step,LINK,$@)
	$(Q)$(CC) $(CFLAGS) $(SANITIZE_FLAGS) $(LDFLAGS) $(TEST_LDFLAGS) -o $@ $(filter %.o,$^) \
		$(filter %.a,$^) $(LIBRARIES) -lcmocka

# These run the join on a clock of their own.
RIG_TESTS := $(BUILD)/tests/unit/test_property $(BUILD)/tests/unit/test_memory_caps \
	$(BUILD)/tests/unit/test_keep_current
$(RIG_TESTS): $(patsubst %.c,$(BUILD)/%.o,$(wildcard tests/unit/property/*.c))
$(RIG_TESTS): TEST_LDFLAGS := -Wl,--wrap=clock_gettime

$(BUILD)/tests/unit/test_savings: $(BUILD)/tests/unit/savings/machine.o

C_FILES = $(shell find bpf examples include packaging tests user vmlinux -name '*.[ch]')
SHELL_FILES = $(shell find .ci packaging scripts tests -type f -exec \
	sed -snE '1{\,^#!/(usr/)?bin/(env )?(ba)?sh,F}' {} +) packaging/completion.bash
TIDY_STAMPS = $(patsubst %.c,$(BUILD)/tidy/%.ok,$(sort $(LOADER_SOURCES) $(AGENT_SOURCES) \
	$(STATIC_SOURCES) $(wildcard bpf/*.c examples/*.c)))
TIDY_FLAGS = $(PROJECT_CPPFLAGS) $(CUDA_CPPFLAGS)
# How many states of each function the analyzer explores. Nearly all of the linters' time goes there.
ANALYZER_NODES ?= 225000

$(BUILD)/tidy/bpf/%.ok: TIDY_FLAGS = $(BPF_FLAGS)
$(BUILD)/tidy/%.ok: %.c .clang-tidy $(wildcard bpf/*.h include/* user/*/*.h user/*/*/*.h) | $(GENERATED)
	$(call step,TIDY,$<)
	@mkdir -p $(@D)
	$(Q)clang-tidy-14 --quiet $< -- $(TIDY_FLAGS) $(WARNINGS) -Xclang -analyzer-config \
		-Xclang max-nodes=$(ANALYZER_NODES) >$@.log 2>&1 || { cat $@.log; exit 1; }
	@mv $@.log $@

run-linters: $(TIDY_STAMPS)
	$(Q)$(MAKE) --no-print-directory BUILD=$(BUILD)/strict WERROR=1 CFLAGS=-O2 all sim programs \
		$(patsubst %.c,$(BUILD)/strict/%.o,$(wildcard tests/unit/*.c tests/unit/*/*.c))
	$(Q)$(CLANG) -fsyntax-only $(PROJECT_CPPFLAGS) $(WARNINGS) -Werror $(wildcard tests/fuzz/*.c tests/fuzz/*/*.c)
	$(Q)$(PYTHON) scripts/check-includes
	$(Q)clang-format-14 --dry-run --Werror $(C_FILES)
	$(Q)$(CACHE)/ruff/bin/ruff check --no-cache .
	$(Q)$(CACHE)/ruff/bin/ruff format --no-cache --check .
	$(Q)shellcheck $(SHELL_FILES)
	$(Q)tsc --project user/output/html

include tests/fuzz/fuzz.mk
-include $(PLAYER_OBJECTS:.o=.d) $(BUILD)/tests/player/play.d
-include $(wildcard $(BUILD)/agent/tests/bench/*/*.d $(BUILD)/tests/bench/tools/*.d)
-include $(wildcard $(BUILD)/tests/unit/*.d $(BUILD)/tests/unit/*/*.d)
