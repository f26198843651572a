# make && make install    build for the server that PG_CONFIG names, as for any extension
# make demo, test, ...    the tasks of scripts/tasks.mk, which bring their own tools and server
#
# To build outside the source tree, run `make -f path/to/Makefile` from another folder.

ROOT := $(patsubst %/,%,$(dir $(abspath $(lastword $(MAKEFILE_LIST)))))
TASKS := demo demo-stop test test-% soak lint lint-% format bench dist server stage

ifneq ($(filter $(TASKS),$(MAKECMDGOALS)),)

.PHONY: $(MAKECMDGOALS) tasks
$(MAKECMDGOALS): tasks
	@:
tasks:
	@$(ROOT)/scripts/with-tools make --no-print-directory -C $(ROOT) -f scripts/tasks.mk \
		$(MAKECMDGOALS)

else

PG_CONFIG ?= pg_config
PGXS := $(shell $(PG_CONFIG) --pgxs)
ifeq ($(wildcard $(PGXS)),)
$(error PostgreSQL's development files were not found: install them, or set PG_CONFIG)
endif

.DEFAULT_GOAL := all
include $(ROOT)/scripts/core.mk

names_in = $(sort $(basename $(notdir $(wildcard $(ROOT)/$(1)))))
SHIM_OBJS := $(patsubst $(ROOT)/%.c,%.o,$(sort $(wildcard $(ROOT)/src/*.c $(ROOT)/src/*/*.c)))

MODULE_big = pgdisk
OBJS = $(SHIM_OBJS) $(CORE_OBJS)
EXTENSION = pgdisk pg_diskann
DATA := $(notdir $(wildcard $(ROOT)/*--*.sql))
REGRESS := $(call names_in,sql/*.sql)
REGRESS_OPTS = --inputdir=$(ROOT)
ISOLATION := $(call names_in,test/isolation/specs/*.spec)
ISOLATION_OPTS = --inputdir=$(ROOT)/test/isolation

PG_CPPFLAGS := -I$(ROOT)/src -I$(ROOT)/cpp_core -Istub_include $(call library_cflags,liburing)
PG_CFLAGS = -std=gnu23 $(WERROR)
SHLIB_LINK = $(CORE_LIBS) $(call library_libs,liburing) -lstdc++ -lm
EXTRA_CLEAN = $(OBJS:.o=.d) stub_include

# The server's bitcode rules cannot compile the core, and JIT has nothing to inline from an index.
override with_llvm = no

# PGXS would set VPATH to the source tree, and so pick up objects that were built there.
override srcdir = $(ROOT)
override VPATH =
vpath %.control $(ROOT)

include $(PGXS)

$(SHIM_OBJS): src/%.o: $(ROOT)/src/%.c | stub_include
	@mkdir -p $(@D)
	$(CC) $(CFLAGS) $(CPPFLAGS) -MMD -MP -c -o $@ $<

-include $(SHIM_OBJS:.o=.d)

# A server built against an old glibc includes <xlocale.h>, which is now part of <locale.h>.
stub_include:
	@mkdir -p $@
	@echo '#include <xlocale.h>' | $(CC) $(CPPFLAGS) -E - >/dev/null 2>&1 || touch $@/xlocale.h

.PHONY: libraries
$(OBJS): | libraries
libraries:
	@for name in libhwy liburing; do \
		$(PKG_CONFIG) --exists $$name || { \
			echo "pgdisk needs $$name, which $(PKG_CONFIG) does not find." \
				"Install its development package, or add its folder to PKG_CONFIG_PATH." >&2; \
			exit 1; }; \
	done

endif
