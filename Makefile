# make && sudo make install
#
# Only `make` runs cargo. After it, `make install` just copies, so root needs no Rust.

PREFIX ?= /usr/local
BINDIR ?= $(PREFIX)/bin
LIBDIR ?= $(PREFIX)/lib
INCLUDEDIR ?= $(PREFIX)/include
DATADIR ?= $(PREFIX)/share
MANDIR ?= $(DATADIR)/man
export CARGO ?= cargo
CARGO_TARGET_DIR ?= target

version := $(shell sed -n 's/^version = "\(.*\)"/\1/p' Cargo.toml)
major := $(firstword $(subst ., ,$(version)))
ifeq ($(shell uname -s),Darwin)
link_name := libeverbloom.dylib
soname := libeverbloom.$(major).dylib
shared_file := libeverbloom.$(version).dylib
set_install_name = install_name_tool -id "$(LIBDIR)/$(soname)" "$(lib)/$(shared_file)"
LDCONFIG ?= true
else
link_name := libeverbloom.so
soname := $(link_name).$(major)
shared_file := $(link_name).$(version)
LDCONFIG ?= /sbin/ldconfig
endif

# Not under CARGO_TARGET_DIR, which sudo would drop from the environment.
stage := target/stage
sources := Cargo.toml Cargo.lock build.rs $(shell find src -type f)

lib = $(DESTDIR)$(LIBDIR)
cmake = $(lib)/cmake/everbloom
man = $(DESTDIR)$(MANDIR)/man1
bash = $(DESTDIR)$(DATADIR)/bash-completion/completions
zsh = $(DESTDIR)$(DATADIR)/zsh/site-functions
fish = $(DESTDIR)$(DATADIR)/fish/vendor_completions.d

space := $() $()
for_sed = $(subst |,\|,$(subst &,\&,$(subst \,\\,$1)))
for_pkg_config = $(subst $(space),\$(space),$1)
# Written in terms of the prefix where it can be, so that `pkg-config --define-prefix` works.
from_prefix = $(subst ^,,$(subst ^$(PREFIX)/,$${prefix}/,^$1))
fill = -e 's|@$1@|$(call for_sed,$2)|'
fill_names = $(call fill,VERSION,$(version)) $(call fill,MAJOR,$(major)) $(call fill,SONAME,$(soname))
require_absolute = $(if $(filter /%,$(firstword $($1))),,$(error $1 must be an absolute path, not "$($1)"))
refresh_loader = if [ -z "$(DESTDIR)" ] && [ "$$(id -u)" = 0 ]; then $(LDCONFIG); fi

.PHONY: all install uninstall clean
.DELETE_ON_ERROR:

all: $(stage)/$(soname) $(stage)/everbloom

$(stage)/$(soname): $(sources) include/everbloom.h packaging/build-libraries packaging/hide-symbols
	packaging/build-libraries $(stage) $(soname) "$(CARGO_TARGET_DIR)"

$(stage)/everbloom: $(sources)
	$(CARGO) build --locked --release --bin everbloom --target-dir "$(CARGO_TARGET_DIR)"
	mkdir -p $(stage)
	install -m 755 "$(CARGO_TARGET_DIR)/release/everbloom" $@
	rm -rf $(stage)/man1
	$@ generate $(stage)

install: all
	$(foreach name,BINDIR LIBDIR INCLUDEDIR DATADIR MANDIR,$(call require_absolute,$(name)))
	umask 022 && mkdir -p "$(DESTDIR)$(BINDIR)" "$(DESTDIR)$(INCLUDEDIR)" "$(lib)/pkgconfig" \
		"$(cmake)" "$(man)" "$(bash)" "$(zsh)" "$(fish)"
	install -m 755 $(stage)/everbloom "$(DESTDIR)$(BINDIR)"
	install -m 644 $(stage)/man1/*.1 "$(man)"
	install -m 644 $(stage)/completions/everbloom.bash "$(bash)/everbloom"
	install -m 644 $(stage)/completions/_everbloom "$(zsh)"
	install -m 644 $(stage)/completions/everbloom.fish "$(fish)"
	install -m 644 include/everbloom.h include/everbloom.hpp "$(DESTDIR)$(INCLUDEDIR)"
	install -m 644 $(stage)/libeverbloom.a "$(lib)"
	install -m 755 $(stage)/$(soname) "$(lib)/$(shared_file)"
	$(set_install_name)
	ln -sf $(shared_file) "$(lib)/$(soname)"
	ln -sf $(soname) "$(lib)/$(link_name)"
	sed $(fill_names) $(call fill,PREFIX,$(call for_pkg_config,$(PREFIX))) \
		$(foreach name,LIBDIR INCLUDEDIR,$(call fill,$(name),$(call for_pkg_config,$(call from_prefix,$($(name)))))) \
		packaging/everbloom.pc.in >"$(lib)/pkgconfig/everbloom.pc"
	sed $(fill_names) $(call fill,LIBDIR,$(LIBDIR)) $(call fill,INCLUDEDIR,$(INCLUDEDIR)) \
		packaging/everbloom-config.cmake.in >"$(cmake)/everbloom-config.cmake"
	sed $(fill_names) \
		packaging/everbloom-config-version.cmake.in >"$(cmake)/everbloom-config-version.cmake"
	cp packaging/everbloom-targets.cmake "$(cmake)"
	chmod 644 "$(lib)/pkgconfig/everbloom.pc" "$(cmake)"/*.cmake
	$(refresh_loader)

uninstall:
	rm -f "$(DESTDIR)$(BINDIR)/everbloom" \
		"$(bash)/everbloom" "$(zsh)/_everbloom" "$(fish)/everbloom.fish" \
		$(foreach name,everbloom.h everbloom.hpp,"$(DESTDIR)$(INCLUDEDIR)/$(name)") \
		$(foreach name,libeverbloom.a $(link_name) $(soname) $(shared_file),"$(lib)/$(name)") \
		"$(lib)/pkgconfig/everbloom.pc" "$(man)/everbloom.1" "$(man)"/everbloom-*.1
	rm -rf "$(cmake)"
	$(refresh_loader)

clean:
	rm -rf $(stage)
	$(CARGO) clean --target-dir "$(CARGO_TARGET_DIR)"
