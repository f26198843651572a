# Builds the core's Catch2 tests and libFuzzer targets in $(CORE_BUILD).

ROOT := $(CURDIR)
include scripts/core.mk

TEST_OBJS := $(call core_objects_of,test/core/*.cpp)
FUZZ_OBJS := $(call core_objects_of,test/fuzz/*.cpp)
FUZZERS := $(FUZZ_OBJS:.o=)
# Files without test cases, such as the in-memory host, serve the fuzzers too.
SUPPORT_OBJS := $(patsubst %.cpp,$(CORE_BUILD)/%.o, \
	$(shell grep -L 'catch2/' /dev/null $(wildcard test/core/*.cpp)))
SUPPORT_OBJS := $(filter $(TEST_OBJS),$(SUPPORT_OBJS))
ifdef CORE_TESTS
TEST_OBJS := $(SUPPORT_OBJS) $(CORE_TESTS:%=$(CORE_BUILD)/test/core/%_test.o)
endif

$(TEST_OBJS) $(FUZZ_OBJS): CORE_FLAGS += -I$(ROOT)/test $(call library_cflags,catch2)
# Optimising test cases takes longer than it saves.
$(filter-out $(SUPPORT_OBJS),$(TEST_OBJS)): CORE_OPTIMIZE += -O1

# This nearly halves Clang's time. GCC gains little, and its build shows any missing include.
ifeq ($(CXX),clang++)
PRECOMPILED := $(CORE_BUILD)/standard_library.pch
$(CORE_OBJS) $(TEST_OBJS) $(FUZZ_OBJS): $(PRECOMPILED)
$(CORE_OBJS) $(TEST_OBJS) $(FUZZ_OBJS): private CORE_FLAGS += -include-pch $(PRECOMPILED)
$(PRECOMPILED): test/core/standard_library.h $(shell command -v $(CXX))
	@mkdir -p $(@D)
	$(CXX) $(CORE_FLAGS) $(CORE_OPTIMIZE) -fpch-instantiate-templates -x c++-header -c -o $@ $<
endif

# So that make can run the cases in parallel. Every shard must see them in the same order.
SHARDS := 0 1 2 3 4 5
SHARD_TARGETS := $(addprefix unit-,$(SHARDS))

.PHONY: unit $(SHARD_TARGETS) fuzz
unit: $(SHARD_TARGETS)
$(SHARD_TARGETS): unit-%: $(CORE_BUILD)/core_tests
	$(EMULATOR) $< --order=rand --rng-seed=1 --shard-count=$(words $(SHARDS)) --shard-index=$* \
		--allow-running-no-tests $(CATCH_ARGS)

fuzz: $(FUZZERS)
	@test -n "$^"
	for fuzzer in $^; do $$fuzzer -artifact_prefix=$$fuzzer- $(FUZZ_ARGS) || exit; done

$(CORE_BUILD)/core_tests: $(TEST_OBJS) $(CORE_OBJS)
	$(CXX) $(CORE_OPTIMIZE) -o $@ $^ $(call library_libs,catch2-with-main) $(CORE_LIBS)

$(FUZZERS): %: %.o $(SUPPORT_OBJS) $(CORE_OBJS)
	$(CXX) $(CORE_OPTIMIZE) -fsanitize=fuzzer -o $@ $^ $(CORE_LIBS)

-include $(TEST_OBJS:.o=.d) $(FUZZ_OBJS:.o=.d)
