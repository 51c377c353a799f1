# The C++ side of fuzzing. The top Makefile runs this, from the top folder.

FUZZ_CXX ?= clang++
OUT ?= build/fuzz

# A new folder of the kernel needs a target too.
KERNELS := $(patsubst native/%/bind.cpp,%,$(wildcard native/*/bind.cpp))
COMMON := -std=c++20 -Inative
WARNINGS := -Wall -Wextra -Wpedantic -Wshadow -Wconversion
SANITIZED := -O1 -gline-tables-only -D_GLIBCXX_ASSERTIONS \
  -fsanitize=fuzzer,address,undefined -fno-sanitize-recover=all
# Those two use Python, which no fuzzer links.
sources = $(filter-out %/bind.cpp %/generators.cpp,$(wildcard native/$(1)/* native/common/*))

.PHONY: clang compiles

clang:
	@mkdir -p $(OUT)
	@echo 'extern "C" int LLVMFuzzerTestOneInput() { return 0; }' \
	  | $(FUZZ_CXX) $(SANITIZED) -x c++ - -o $(OUT)/probe || { \
	  echo "Fuzzing the kernel needs clang 14 or later, with libFuzzer. On Debian or Ubuntu:"; \
	  echo "  apt install clang libclang-rt-dev"; \
	  echo "or name another with FUZZ_CXX=."; exit 1; }

compiles:
	$(CXX) $(COMMON) $(WARNINGS) -Werror -fsyntax-only fuzz/floats.cpp $(KERNELS:%=fuzz/kernel/%.cpp)

$(OUT)/floats: fuzz/floats.cpp $(call sources,literal) $(call sources,table)
	@mkdir -p $(OUT)
	$(CXX) $(COMMON) -O3 $(filter %.cpp,$^) -o $@

$(OUT)/image/fuzzer: LIBRARIES := -ffp-contract=off -DHEADRACE_LIBJPEG -ljpeg

.SECONDEXPANSION:
$(KERNELS:%=$(OUT)/%/fuzzer): $(OUT)/%/fuzzer: fuzz/kernel/%.cpp $$(call sources,$$*) fuzz/kernel/input.h | clang
	@mkdir -p $(@D)
	$(FUZZ_CXX) $(COMMON) $(SANITIZED) $(filter %.cpp,$^) $(LIBRARIES) -o $@
