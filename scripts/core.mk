# Compiles C++ into $(CORE_BUILD). The core includes no server header, so it takes none of the
# server's flags, and one set of objects serves every PostgreSQL version and the unit tests.

# Not ".", which make would strip from the pattern below.
CORE_BUILD ?= $(CURDIR)
CORE_OPTIMIZE ?= -O3 -g1 -DNDEBUG -fwrapv
PKG_CONFIG ?= pkg-config

# Warnings in the libraries' headers are not ours to fix.
library_cflags = $(patsubst -I%,-isystem %,$(filter-out -I/usr/include, \
	$(shell $(PKG_CONFIG) --silence-errors --cflags $(1))))
library_libs = $(shell $(PKG_CONFIG) --silence-errors --libs $(1)) \
	$(foreach name,$(1),-Wl,-rpath,$(shell $(PKG_CONFIG) --variable=libdir $(name)))
core_objects_of = $(patsubst $(ROOT)/%.cpp,$(CORE_BUILD)/%.o,$(sort $(wildcard $(ROOT)/$(1))))

CORE_OBJS := $(call core_objects_of,cpp_core/*/*.cpp)
CORE_FLAGS := -std=c++23 -pthread -fPIC -fvisibility=hidden -fvisibility-inlines-hidden \
	-fno-strict-aliasing -fno-math-errno -Wall -Wextra -I$(ROOT)/cpp_core $(call library_cflags,libhwy)
CORE_LIBS = $(call library_libs,libhwy) -pthread

$(CORE_BUILD)/%.o: $(ROOT)/%.cpp
	@mkdir -p $(@D)
	$(CXX) $(CORE_FLAGS) $(CORE_OPTIMIZE) $(WERROR) -MMD -MP -c -o $@ $<

-include $(CORE_OBJS:.o=.d)
