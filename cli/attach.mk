# The helper of --attach alone needs libbpf and clang, so without them the rest is still built.

BPF_CC ?= clang
BPF_LIBS ?= $(call libs_of,libbpf)
# The BPF target has no headers of its own, and takes the machine's <asm/types.h>.
BPF_FLAGS = -target bpf -O2 -g -Wall -I. -idirafter /usr/include/$(shell $(CC) -print-multiarch)

# libbpf must be 1.0 or later.
ATTACH_LACKS := $(strip $(if $(call can_link,bpf/libbpf.h,$(BPF_LIBS),(int)sizeof(char[2 * LIBBPF_MAJOR_VERSION - 1])),,libbpf) \
	$(if $(shell $(BPF_CC) -target bpf -x c -c /dev/null -o /dev/null 2>/dev/null && echo yes),,clang))

.PHONY: skip-attach
all: $(if $(ATTACH_LACKS),skip-attach,$(BUILD)/bwthrottle-attach)

skip-attach:
	@echo 'Built bwthrottle without --attach, for lack of: $(ATTACH_LACKS)' \
		'(on Debian: libbpf-dev, clang)'

KERNEL_OBJECT := $(BUILD)/obj/cli/attach/kernel/programs.bpf.o

$(KERNEL_OBJECT): cli/attach/kernel/programs.bpf.c
	@mkdir -p $(@D)
	$(BPF_CC) $(BPF_FLAGS) -fdebug-prefix-map=$(CURDIR)=. -MMD -MP -c $< -o $@

$(KERNEL_OBJECT:.bpf.o=.o): $(KERNEL_OBJECT)
	printf '%s\n' '.section .rodata' '.balign 8' '.globl kernel_object, kernel_object_end' \
		'kernel_object: .incbin "$<"' 'kernel_object_end:' | \
		$(CC) $(CFLAGS) -Wa,--noexecstack -x assembler -c - -o $@

.SECONDEXPANSION:
$(BUILD)/bwthrottle-attach: $(call objects,cli/attach/*.c) $(KERNEL_OBJECT:.bpf.o=.o) \
		$$(filter-out %/launcher/attach.o,$$(LAUNCHER_OBJECTS)) $(CORE)
	$(CC) $(ALL_CFLAGS) -Wl,--as-needed $(ALL_LDFLAGS) $^ $(BPF_LIBS) -o $@

$(BUILD)/unit/crowd_count: $(BUILD)/obj/cli/attach/crowd.o
