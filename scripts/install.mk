PREFIX ?= /usr/local
BINDIR ?= $(PREFIX)/bin
LIBDIR ?= $(PREFIX)/lib
# Off everybody's PATH, so that it takes the place of the real trickle only for those who want it to.
TRICKLE_DIR ?= $(PREFIX)/libexec/bwthrottle
DATADIR ?= $(PREFIX)/share
MANDIR ?= $(DATADIR)/man
DOCDIR ?= $(DATADIR)/doc/bwthrottle
BASH_COMPLETION_DIR ?= $(DATADIR)/bash-completion/completions
ZSH_COMPLETION_DIR ?= $(DATADIR)/zsh/site-functions
INSTALL ?= install
LDCONFIG ?= ldconfig

# The launcher finds the library by the first path, and the library finds it by the second, so an
# installed tree can be moved.
LIBDIR_FROM_BINDIR := $(shell realpath -m --relative-to='$(BINDIR)' '$(LIBDIR)')

BINDIR_FROM_LIBDIR := $(shell realpath -m --relative-to='$(LIBDIR)' '$(BINDIR)')

# Touched only when its path changes. What has a path compiled in depends on its file.
$(BUILD)/libdir-from-bindir: RELATIVE_PATH = $(LIBDIR_FROM_BINDIR)
$(BUILD)/bindir-from-libdir: RELATIVE_PATH = $(BINDIR_FROM_LIBDIR)
$(BUILD)/libdir-from-bindir $(BUILD)/bindir-from-libdir: FORCE
	@mkdir -p $(@D)
	@echo '$(RELATIVE_PATH)' | cmp -s - $@ || echo '$(RELATIVE_PATH)' >$@

$(BUILD)/obj/shim/process/handover.o: $(BUILD)/bindir-from-libdir
$(BUILD)/obj/shim/process/handover.o: ALL_CPPFLAGS += -DBINDIR_FROM_LIBDIR='"$(BINDIR_FROM_LIBDIR)"'

COMMANDS := bwthrottle bwthrottlectl
MANUALS := $(notdir $(wildcard docs/man/*.[1-8]))
DOCUMENTS := README.md CHANGELOG.md CONTRIBUTING.md \
	$(wildcard docs/*.md docs/*.svg docs/*.service docs/design/*.md docs/performance/*.md)
manual_path = $(DESTDIR)$(MANDIR)/man$(subst .,,$(suffix $(1)))/$(1)

# LD_PRELOAD=libbwthrottle.so finds /usr/local/lib through the loader's cache alone.
refresh_loader = if [ -z '$(DESTDIR)' ] && [ "$$(id -u)" = 0 ]; then $(LDCONFIG) || true; fi

.PHONY: install uninstall deb FORCE

install: all
	$(INSTALL) -D -m 644 $(BUILD)/libbwthrottle.so '$(DESTDIR)$(LIBDIR)/libbwthrottle.so'
	$(INSTALL) -m 644 $(BUILD)/libbwthrottle-restart.so '$(DESTDIR)$(LIBDIR)'
	[ ! -e $(BUILD)/bwthrottle-attach ] || $(INSTALL) -m 755 $(BUILD)/bwthrottle-attach '$(DESTDIR)$(LIBDIR)'
	set -e; for name in $(COMMANDS); do \
		[ -e $(BUILD)/$$name ] || continue; \
		$(INSTALL) -D -m 755 $(BUILD)/$$name '$(DESTDIR)$(BINDIR)'/$$name; \
		$(INSTALL) -D -m 644 scripts/completion/$$name.bash '$(DESTDIR)$(BASH_COMPLETION_DIR)'/$$name; \
		$(INSTALL) -D -m 644 scripts/completion/_$$name '$(DESTDIR)$(ZSH_COMPLETION_DIR)'/_$$name; \
	done
	$(INSTALL) -d '$(DESTDIR)$(TRICKLE_DIR)'
	ln -sfr '$(DESTDIR)$(BINDIR)/bwthrottle' '$(DESTDIR)$(TRICKLE_DIR)/trickle'
	set -e; $(foreach page,$(MANUALS),$(INSTALL) -D -m 644 docs/man/$(page) '$(call manual_path,$(page))';)
	set -e; for name in $(DOCUMENTS); do $(INSTALL) -D -m 644 $$name '$(DESTDIR)$(DOCDIR)'/$$name; done
	$(refresh_loader)

uninstall:
	$(RM) '$(DESTDIR)$(LIBDIR)/libbwthrottle.so' $(foreach page,$(MANUALS),'$(call manual_path,$(page))')
	$(RM) '$(DESTDIR)$(LIBDIR)/libbwthrottle-restart.so' '$(DESTDIR)$(LIBDIR)/bwthrottle-attach'
	$(RM) '$(DESTDIR)$(TRICKLE_DIR)/trickle'
	$(RM) $(foreach name,$(DOCUMENTS),'$(DESTDIR)$(DOCDIR)/$(name)')
	rmdir '$(DESTDIR)$(TRICKLE_DIR)' '$(DESTDIR)$(DOCDIR)'/docs/*/ '$(DESTDIR)$(DOCDIR)/docs' \
		'$(DESTDIR)$(DOCDIR)' 2>/dev/null || true
	$(RM) $(foreach name,$(COMMANDS),'$(DESTDIR)$(BINDIR)/$(name)' \
		'$(DESTDIR)$(BASH_COMPLETION_DIR)/$(name)' '$(DESTDIR)$(ZSH_COMPLETION_DIR)/_$(name)')
	$(refresh_loader)

deb:
	+scripts/build-deb $(VERSION) $(BUILD)
