# Tasks for development. The Makefile runs them from the source tree, under scripts/with-tools.
#
#   PG=17             the server's major version
#   BUILD=folder      where objects and the private server go
#   REGRESS=names, ISOLATION=names, CORE_TESTS=names, PYTEST_ARGS=..., CATCH_ARGS=...  choose tests

PG ?= 18
# In the cache, since under root the server's user may have no access to the source tree.
BUILD ?= $(PGDISK_CACHE)/build/$(firstword $(shell pwd | cksum))
override BUILD := $(abspath $(BUILD))
JOBS ?= $(shell nproc)
PYTEST_ARGS ?= test/server
FUZZ_ARGS ?= -seed=1 -max_total_time=15 -verbosity=0
export FUZZ_ARGS

# The release that test-upgrade starts from: 1.0.0.
OLD_RELEASE ?= a3b1536

# To test in a server that you have, give its folder as SERVER, and a name for its objects as PG.
SERVER = $(BUILD)/pg$(PG)/server
export PG_CONFIG = $(SERVER)/bin/pg_config
export PYTHONPATH = $(CURDIR)/scripts
export PYTHONPYCACHEPREFIX = $(BUILD)/pycache

SANITIZE = -O1 -g1 -fsanitize=address,undefined,fuzzer-no-link -fno-sanitize-recover=all

SUBMAKE = $(MAKE) --silent -j$(JOBS)
EXTENSION_MAKE = $(SUBMAKE) -C $(BUILD)/pg$(PG) -f $(CURDIR)/Makefile CORE_BUILD=$(BUILD)/release
CORE_MAKE = $(SUBMAKE) -f scripts/core-tests.mk
SANITIZED_MAKE = $(CORE_MAKE) CORE_BUILD=$(BUILD)/sanitized CXX=clang++ CORE_OPTIMIZE='$(SANITIZE)'
IN_CLUSTER = python scripts/cluster.py run --

# The sub-makes are parallel; the tasks take turns.
.NOTPARALLEL: test lint test-server soak
.SILENT:
.PHONY: server stage stage-old test test-core test-sanitized test-fuzz test-aarch64 test-regress \
	test-isolation test-server test-bench test-dist test-upgrade test-assert soak demo demo-stop bench dist

server:
ifeq ($(origin SERVER),file)
	scripts/install-server $(PG) $(SERVER)
endif
	mkdir -p $(BUILD)/pg$(PG)

# Builds, and installs into the private server.
stage: server
	echo "Building pgdisk for PostgreSQL $(PG) in $(BUILD)"
	$(EXTENSION_MAKE) install

test: test-core test-sanitized test-fuzz test-regress test-isolation test-server \
	test-bench

test-core:
	$(CORE_MAKE) CORE_BUILD=$(BUILD)/release CXX=c++ unit

# The sanitizers make a case ten times as slow, so they get the slow ones only in the soak.
test-sanitized:
	$(SANITIZED_MAKE) unit CATCH_ARGS="$(or $(CATCH_ARGS),'~[slow]')"

test-fuzz:
	$(SANITIZED_MAKE) fuzz

test-aarch64:
	scripts/test-aarch64 $(BUILD)/aarch64

test-regress: stage
	$(IN_CLUSTER) $(EXTENSION_MAKE) installcheck ISOLATION= || \
		{ cat $(BUILD)/pg$(PG)/regression.diffs; exit 1; }

test-isolation: stage
	$(IN_CLUSTER) $(EXTENSION_MAKE) installcheck REGRESS= || \
		{ cat $(BUILD)/pg$(PG)/output_iso/regression.diffs; exit 1; }

# pg_upgrade's test needs the build in an older server too.
test-server soak: stage
ifeq ($(origin SERVER),file)
test-server soak: export PGDISK_OLD_BINDIR = $(BUILD)/pg17/server/bin
test-server soak: stage-old
endif

stage-old:
	$(MAKE) -f scripts/tasks.mk stage PG=17

test-server:
	pytest -m 'not soak' $(PYTEST_ARGS)

# It needs git's history. Without that, test-server has a saved cluster.
test-upgrade: stage
	scripts/test-upgrade $(OLD_RELEASE) $(PG) $(BUILD)/pg$(PG)/old-release

# Takes ASSERT_SERVER=folder, or builds one from POSTGRES_SOURCE=folder and PGVECTOR_SOURCE=folder.
ASSERT_SERVER ?= $(BUILD)/assert/server
test-assert:
ifdef POSTGRES_SOURCE
	scripts/build-assert-server "$(POSTGRES_SOURCE)" "$(PGVECTOR_SOURCE)" $(BUILD)/assert
endif
	$(ASSERT_SERVER)/bin/pg_config --configure | grep --quiet -e --enable-cassert || { \
		echo "Set ASSERT_SERVER to a server with assertions, or POSTGRES_SOURCE and" \
			"PGVECTOR_SOURCE to build one." >&2; exit 1; }
	$(MAKE) --keep-going -f scripts/tasks.mk PG=assert SERVER=$(abspath $(ASSERT_SERVER)) \
		test-regress test-isolation test-server

test-bench:
	pytest --quiet bench

soak:
	$(SANITIZED_MAKE) unit CATCH_ARGS="'[slow]'"
	pytest -m soak $(PYTEST_ARGS)

demo: stage
	python -m bench.demo $(BUILD)/pg$(PG)/demo

demo-stop:
	python scripts/cluster.py stop $(BUILD)/pg$(PG)/demo

# See `make bench BENCH_ARGS=--help`.
bench: stage
	python -m bench --cluster $(BUILD)/pg$(PG)/bench $(if $(SUITES),--suites $(SUITES)) \
		$(if $(DATA),--data $(DATA)) $(if $(ENGINES),--engines $(ENGINES)) \
		$(if $(ROWS),--rows $(ROWS)) $(BENCH_ARGS)

RELEASE = pgdisk-$(shell python -c 'import json; print(json.load(open("META.json"))["version"])')

# A source archive of the last commit, for PGXN.
dist:
	git archive --prefix=$(RELEASE)/ --output=$(RELEASE).zip HEAD
	echo "Wrote $(RELEASE).zip"

test-dist:
	scripts/test-dist $(PG) $(BUILD)/dist

include scripts/lint.mk
