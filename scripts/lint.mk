# Linters and formatters, included by tasks.mk. FILES=... limits them to some files.

ROOT := $(CURDIR)
include scripts/core.mk

FILES ?= $(wildcard src/*.c src/*/*.[ch] test/server/*.c \
	$(foreach folder,cpp_core/* test/core test/fuzz,$(folder)/*.h $(folder)/*.cpp) \
	bench/*.py bench/*/*.py scripts/*.py test/server/*.py)
C_FILES = $(filter %.c src/%.h cpp_core/api/%.h cpp_core/types/%.h,$(FILES))
CXX_FILES = $(filter-out $(C_FILES),$(filter %.cpp %.h,$(FILES)))
PYTHON_FILES = $(filter %.py,$(FILES))
SHELL_FILES = $(shell grep -rlE '^.(!/usr/bin/env bash| shellcheck shell)' scripts .ci)
TIDY_TARGETS = $(addprefix tidy/,$(filter %.c %.cpp,$(FILES)))

# Runs the command $(1) on the files $(2), if there are any.
on_files = $(if $(2),$(1) $(2))
define clang_format
$(call on_files,clang-format $(1) --style=file:src/.clang-format,$(C_FILES))
$(call on_files,clang-format $(1),$(CXX_FILES))
endef

.PHONY: format lint lint-includes lint-format lint-tidy lint-python lint-shell

format:
	$(call clang_format,-i)
	$(call on_files,ruff check --quiet --select=I --fix,$(PYTHON_FILES))
	$(call on_files,ruff format --quiet,$(PYTHON_FILES))

lint: lint-includes lint-format lint-python lint-shell lint-tidy

lint-includes:
	python scripts/check_includes.py

lint-format:
	$(call clang_format,--dry-run --Werror)
	$(call on_files,ruff format --check,$(PYTHON_FILES))

lint-python:
	$(call on_files,ruff check,$(PYTHON_FILES))
	mypy --cache-dir=$(BUILD)/mypy

lint-shell:
	shellcheck --external-sources $(SHELL_FILES)

lint-tidy: server
	$(EXTENSION_MAKE) stub_include
	$(SUBMAKE) --keep-going --output-sync -f scripts/tasks.mk $(TIDY_TARGETS)

# PostgreSQL writes NULL.
tidy/%.c:
	clang-tidy --quiet --checks=-modernize-use-nullptr $*.c -- -fno-caret-diagnostics \
		-std=gnu23 -Wall -D_GNU_SOURCE -Isrc -Icpp_core -I$(BUILD)/pg$(PG)/stub_include \
		-isystem $(SERVER)/include/server -isystem $(SERVER)/include \
		$(call library_cflags,liburing)

# One SIMD target shows all of the code.
tidy/%.cpp:
	clang-tidy --quiet $*.cpp -- -fno-caret-diagnostics $(CORE_FLAGS) -Itest -DHWY_COMPILE_ONLY_STATIC
