# The runtime under Clang's sanitizers, and its fuzzers.
ASAN := $(CURDIR)/build/asan
FUZZ_SECONDS ?= 900
# Python is not built with the sanitizer, so its library must come first. It leaks by design.
IN_ASAN := LD_PRELOAD=$$(clang++ -print-file-name=libclang_rt.asan-$$(uname -m).so) \
  ASAN_OPTIONS=detect_leaks=0 PYTHONPATH=$$(echo $(ASAN)/installed/lib/python3.*/site-packages) \
  ANYBF16_TEST_TOOL=$(ASAN)/installed/bin/anybf16
SANITIZED_TESTS := $(addprefix tests/python/,\
  ops graph frontends convert generate/test_generate.py generate/test_checkpoint_files.py \
  generate/test_scheduler.py session/test_embedding.py)

.PHONY: asan test-sanitizers fuzz

asan: .conda/.dev
	cmake --preset asan --log-level=WARNING
	cmake --build $(ASAN) --parallel $$(getconf _NPROCESSORS_ONLN) --target anybf16_tool _core runtime_test fuzzers
	cmake --install $(ASAN)/src > /dev/null
	cmake --install $(ASAN)/python > /dev/null

build/corpus/.seeded: tests/fuzz/seeds.py | build
	python $< $(@D)
	touch $@

test-sanitizers: asan build/corpus/.seeded ## Run the tests under ASan with UBSan, and the threaded ones under TSan
	$(ASAN)/tests/runtime_test --gtest_brief=1
	$(IN_ASAN) python -m pytest $(IN_PARALLEL) $(SANITIZED_TESTS)
	for name in files importer shapes; do \
	  $(ASAN)/tests/fuzz/fuzz_$$name -verbosity=0 -runs=0 -max_len=300000 build/corpus/$$name || exit 1; \
	done
	cmake --preset tsan --log-level=WARNING
	cmake --build build/tsan --parallel $$(getconf _NPROCESSORS_ONLN) --target runtime_test
	build/tsan/tests/runtime_test --gtest_brief=1 --gtest_filter='Threads.*'

fuzz: fuzz-files fuzz-importer fuzz-shapes ## Run each fuzzer for FUZZ_SECONDS

fuzz-%: asan build/corpus/.seeded
	$(ASAN)/tests/fuzz/fuzz_$* -max_total_time=$(FUZZ_SECONDS) -timeout=10 -len_control=0 \
	  -max_len=$(if $(filter files,$*),4096,300000) -artifact_prefix=build/corpus/ build/corpus/$*
